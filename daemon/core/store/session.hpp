// A store as one host uses it: the handles that are open here, their cache, and the way to the
// root.
//
// It finds the root, attaches to the store, enters each handle, and only then tells that it is
// open. When the root is lost, the clients are told and ask to open again, and it does all of that
// anew, whether or not they have asked yet.
//
// A handle is in the journal, unless its library is too old to close it by a request. After a
// restart it has no connection, and lasts until its process ends. One that has ended stays until
// the root has confirmed that. The session ends with the last of them.
#pragma once

#include <list>

#include "daemon/core/net/routes.hpp"
#include "daemon/core/store/cache.hpp"
#include "daemon/core/store/ties.hpp"

namespace rdzv::store {

// Whether that handle has been open before.
inline bool returns(const Open& open) { return open.lasting ? open.seen != 0 : open.attempt > 1; }

class Session {
 public:
  struct Setup {
    uint64_t id = 0;
    Name name;
    HostPort root;
    std::function<void()> freed;
  };

  // Each time that it attaches, it has another number at the root.
  static uint64_t id_behind(SessionId number) { return number >> kCountBits; }

  Session(const Parts& parts, Routes& routes, Ties& ties, Setup setup);

  // Gives the handle's party, or null if it has ended.
  Party* recall(HandleRecord record, Memo memo);
  // Throws ParseError.
  void open(const Open& open, SharedRequest request, uint32_t pid);
  bool has(Handle connection) const { return tokens_.contains(connection); }
  bool has_handle(ClientId token) const { return clients_.contains(token); }
  // `bytes` are those of `message`.
  void serve(Request message, const Bytes& bytes, SharedRequest request);
  void close(Handle connection);
  void handle(const Message& message);
  void on_lost(const std::string& reason);
  // Ends its handles, and gives them the error.
  void fail(const Error& error);
  // Leaves its handles to the next daemon.
  void stop();

  const Name& name() const { return setup_.name; }
  mesh::DaemonId root() const { return root_; }
  SessionId number() const { return setup_.id << kCountBits | attachments_ % (1U << kCountBits); }
  StoreId store() const { return store_; }
  bool in_use() const { return !clients_.empty(); }
  bool ended() const { return ended_; }
  StoreStatus status() const;

 private:
  static constexpr unsigned kCountBits = 20;

  struct Forwarded {
    SharedRequest request;
    Charge charge;
    Bytes release;          // which is sent to each root until one has answered
    bool answered = false;  // since it was sent, or since the latest More
  };
  struct Client {
    Client(const Parts& parts, Uid uid) : charge(parts.ledger, uid), memo(parts.journal, uid) {}
    bool lasts() const { return party.entry.lasting; }

    HandleRecord record;
    Party party;
    uint64_t least_attempt = 0;
    Handle connection = 0;
    SharedRequest opening;
    std::optional<Entered> entered;
    bool entering = false;
    bool admitted =
        false;  // its client has been told that it is open, and not since that it is not
    std::map<RequestId, Forwarded> forwarded;
    std::optional<ProcessWatch> watch;
    std::optional<Task> patience;  // for a process that cannot be watched
    Charge charge;
    Memo memo;
  };
  struct Leaver {
    uint64_t attempt = 0;
    Charge charge;
    Memo memo;
  };

  void run();
  void reach_root();
  void on_attached(const Attached& attached);
  void on_refused(const Error& error);
  void detach();
  void forward(Client& client, const Request& message, const Bytes& bytes, SharedRequest request);
  void cancel(Client& client, const Cancel& message, const Bytes& bytes, RequestId id);
  void take(Client& client, const Return& answer);
  void vouch();
  void send(Message message);
  std::string root_label() const;
  std::string problem() const;

  // In session_handles.cpp
  Client& add_client(HandleRecord record, bool lasting);
  void enter(Client& client);
  void on_entered(Client& client, const Entered& entered);
  void admit(Client& client);
  void interrupt(Client& client);
  void disconnect(Client& client);
  void end(Client& client, Cause cause, const char* what);
  void erase(Client& client, Cause cause, const char* what);
  void add_leaver(const HandleRecord& record, Memo memo);

  const Parts parts_;
  Routes& routes_;
  Ties& ties_;
  const Setup setup_;
  std::optional<Holding> holding_;  // while it has a handle
  Charge charge_;
  std::shared_ptr<Route> route_;
  Task task_;
  Task vouch_;
  Route::Watch watch_;
  mesh::DaemonId root_ = 0;
  Peers::Pin pin_;
  uint64_t attachments_ = 0;
  StoreId store_ = 0;
  bool has_namesake_ = false;
  std::unique_ptr<Cache> cache_;  // while it has a store
  std::list<std::unique_ptr<Cache>> stale_caches_;
  std::map<ClientId, Client> clients_;
  std::map<Handle, ClientId> tokens_;
  std::map<ClientId, Leaver> leavers_;
  Time unused_since_;
  std::list<std::pair<Time, uint64_t>> challenges_;
  Time attach_at_;       // or later
  std::string refusal_;  // the root's latest
  std::string loss_;     // why it last lost the root
  std::string problem_told_;
  bool stopped_ = false;
  bool ended_ = false;
};

}  // namespace rdzv::store
