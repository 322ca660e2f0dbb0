// A store at its root: the hosts that use it, their handles, and the order in which work is done.
//
// Messages wait in an inbox, and one task takes them within its user's share of the turn. Once no
// host uses the store, it is kept for history-time, or not at all if it was a job's or is
// unwritten. It is then freed in slices.
#pragma once

#include "daemon/core/store/writes.hpp"

namespace rdzv::store {

class RootedStore : Replies {
 public:
  RootedStore(const Parts& parts, Name name, StoreId id, std::function<void()> freed);

  // `bytes` are those of the message.
  void receive(mesh::DaemonId from, Message message, size_t bytes);
  void on_lost(mesh::DaemonId peer);

  const Name& name() const { return name_; }
  bool expired() const { return expired_; }
  bool in_use() const { return !hosts_.empty(); }
  void describe(StoreStatus& status) const;

 private:
  struct Arrival {
    mesh::DaemonId from = 0;
    std::optional<Message> message;  // none: the peer was lost
    Charge charge;
  };
  struct Departure {
    mesh::DaemonId to = 0;
    Rope message;
    Charge charge;
  };
  struct Host {
    mesh::DaemonId daemon = 0;
    SessionId session = 0;
    std::string name;
    Peers::Pin pin;
    Charge charge;
    std::map<ClientId, OwnerId> clients;
  };
  struct Client {
    HostId host = 0;
    Enter entered;
    std::string title;
    Charge charge;
    std::set<RequestId> requests;  // under way
    const char* fate = nullptr;    // once it has closed
  };

  void run();
  bool step();
  void take(mesh::DaemonId from, Message& message);
  void attach(mesh::DaemonId from, SessionId session);
  void detach(HostId id, bool lost, bool may_return);
  void enter(HostId host, const Enter& message);
  void close(OwnerId id, const char* fate);
  void clean_up();
  void take(HostId host, const Forward& forward);
  void serve(Caller caller, Request& request);
  void cancel(Caller caller, const std::string& what);
  RankSet departed() const;
  void free_some();

  void send(HostId to, Message message);
  void reply(Caller caller, const Reply& message, bool last) override;
  std::string describe(OwnerId handle) const override { return clients_.at(handle).title; }

  const Parts parts_;
  const Name name_;
  const StoreId id_;
  const std::function<void()> freed_;
  Holding holding_;
  Charge charge_;
  Task task_;
  Task expiry_;
  Table table_;
  Copies copies_;
  Feeds feeds_;
  Pairings pairings_;
  Writes writes_;
  std::list<Arrival> inbox_;
  std::list<Departure> outbox_;
  std::map<HostId, Host> hosts_;
  std::map<std::pair<mesh::DaemonId, SessionId>, HostId> sessions_;
  std::map<OwnerId, Client> clients_;
  std::map<uint64_t, OwnerId> by_token_;
  std::list<OwnerId> closing_;
  std::map<Rank, size_t> members_;  // how many handles each rank of the job has open
  Time keep_until_;                 // for a host that may come back
  bool watchers_turn_ = false;
  bool expired_ = false;
};

}  // namespace rdzv::store
