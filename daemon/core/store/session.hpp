// A store as one host uses it: the handles that are open here, their cache, and the way to the
// root.
//
// It finds the root, attaches to the store, and only then tells the handles that they are open. It
// ends when the last of them closes, or when the root is lost. The handles are then told, and open
// the store again through a new session.
#pragma once

#include <list>

#include "daemon/core/net/routes.hpp"
#include "daemon/core/report/connection_trace.hpp"
#include "daemon/core/store/cache.hpp"

namespace rdzv::store {

class Session {
 public:
  struct Setup {
    SessionId id = 0;
    Name name;
    HostPort root;
    std::function<void()> freed;
  };

  Session(const Parts& parts, Routes& routes, Setup setup);

  void open(const Open& open, SharedRequest request, uint32_t pid);
  bool has(Handle connection) const { return clients_.contains(connection); }
  // `bytes` are those of `message`.
  void serve(Request message, const Bytes& bytes, SharedRequest request);
  void close(Handle connection, bool may_return);
  void handle(const Message& message);
  void on_lost(const std::string& reason);
  // Ends it, and gives its handles the error.
  void fail(const Error& error);

  const Name& name() const { return setup_.name; }
  mesh::DaemonId root() const { return root_; }
  StoreId store() const { return store_; }
  bool ended() const { return ended_; }
  StoreStatus status() const;

 private:
  struct Forwarded {
    SharedRequest request;
    Charge charge;
    std::unique_ptr<ConnectionTrace> trace;
    bool answered = false;  // since it was sent, or since the latest More
  };
  struct Client {
    SharedRequest opening;
    Enter entry;
    Charge charge;
    std::map<RequestId, Forwarded> forwarded;
  };

  void run();
  void reach_root();
  void admit(const Client& client);
  void cancel(Client& client, const Cancel& message, const Bytes& bytes, RequestId id);
  void take(const Return& answer);
  void vouch();
  void end(bool may_return);
  void send(Message message);
  std::string root_label() const;
  std::string problem() const;

  const Parts parts_;
  Routes& routes_;
  const Setup setup_;
  Holding holding_;
  Charge charge_;
  std::shared_ptr<Route> route_;
  Task task_;
  Task vouch_;
  Route::Watch watch_;
  mesh::DaemonId root_ = 0;
  Peers::Pin pin_;
  StoreId store_ = 0;
  Cache cache_;
  std::map<Handle, Client> clients_;
  std::list<std::pair<Time, uint64_t>> challenges_;
  std::string problem_told_;
  bool ended_ = false;
};

}  // namespace rdzv::store
