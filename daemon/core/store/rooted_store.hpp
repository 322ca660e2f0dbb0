// A store at its root: the hosts that use it, their handles, and the order in which work is done.
//
// Messages wait in an inbox, and one task takes them within its user's share of the turn.
//
// A handle outlasts its host's session, and a restart of this daemon. It is then absent, and keeps
// its keys. After peer-timeout it has lapsed, and they are shelved. After history-time it is
// closed.
//
// Once the store has no handle, it is kept for history-time, or not at all if it is a job's or is
// empty. It is then freed in slices.
#pragma once

#include "daemon/core/store/directory.hpp"
#include "daemon/core/store/writes.hpp"

namespace rdzv::store {

class RootedStore : Replies {
 public:
  // Call begin() next, or the recall() functions and then end_recall().
  RootedStore(const Parts& parts, Name name, StoreId id, std::function<void()> freed);

  // Hosts may still use the cache of an earlier store of its name, until `leases_end`.
  void begin(Time leases_end, bool replaces_lost);
  // In this order.
  void recall(const StoreRecord& record, Memo memo);
  void recall(const CounterRecord& record, Memo memo) { table_.recall(record, std::move(memo)); }
  void recall(const MemberRecord& record, Memo memo);
  void recall(ClientRecord record, Memo memo);
  void recall(ReceiptRecord record, Memo memo);
  void recall(KeyRecord record, Memo memo);
  void end_recall();

  // `bytes` are those of the message.
  void receive(mesh::DaemonId from, Message message, size_t bytes);
  void on_lost(const PeerLoss& loss);
  void set_namesake(bool exists);

  const Name& name() const { return name_; }
  bool expired() const { return !holding_; }
  Time leases_end() const { return copies_.leases_end(); }
  bool in_use() const { return !hosts_.empty() || !by_token_.empty(); }
  void describe(StoreStatus& status) const;

 private:
  struct Arrival {
    mesh::DaemonId from = 0;
    std::optional<Message> message;  // none: the peer was lost
    Charge charge;
    Time lost_since;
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
    std::set<OwnerId> clients;
  };
  struct Client {
    ClientRecord record;
    Charge charge;
    Memo memo;
    HostId host = 0;        // 0 while it is absent
    bool admitted = false;  // that host has been sent Entered
    bool is_new = false;
    bool closed = false;
    Time due;                      // of its next step towards being closed
    std::set<RequestId> requests;  // under way
  };
  struct Member {
    size_t handles = 0;  // that have not lapsed
    Memo memo;
  };

  void run();
  bool step();
  void take(mesh::DaemonId from, Message& message);
  void attach(mesh::DaemonId from, SessionId session);
  void detach(HostId id, bool lost, Time since);
  void take(HostId host, const Forward& forward);
  void serve(Caller caller, Request& request);
  void cancel(Caller caller);
  void remember();
  void discard(Caller caller);
  void expire();
  void free_some();

  // In rooted_handles.cpp
  void enter(HostId host, const Enter& message);
  void exit(HostId host, const Exit& message);
  // 0 unless that host has it.
  OwnerId client_of(HostId host, ClientId token) const;
  Client& add_client(ClientRecord record, Memo memo);
  void unseat(Client& client);
  void set_lapsed(Client& client, bool lapsed);
  void set_due(Client& client, Time due);
  void lose_patience();
  void close(Client& client);
  void unsettle(OwnerId id);
  void settle_some();
  void admit(Client& client);
  void on_listening(OwnerId id, const std::string& name, uint32_t backlog);
  Found locate(OwnerId id) const;
  void count_member(const Client& client, bool in);
  RankSet departed() const;

  void send(HostId to, Message message);
  void reply(Caller caller, const Reply& message, bool last) override;
  std::string describe(OwnerId handle) const override { return clients_.at(handle).record.title; }

  const Parts parts_;
  const Name name_;
  const StoreId id_;
  const std::function<void()> freed_;
  std::optional<Holding> holding_;
  Charge charge_;
  Memo memo_;
  Task task_;
  Task expiry_;
  Task patience_;
  Table table_;
  Copies copies_;
  Feeds feeds_;
  Receipts receipts_;
  Directory directory_;
  Writes writes_;
  std::list<Arrival> inbox_;
  std::list<Departure> outbox_;
  std::map<HostId, Host> hosts_;
  std::map<std::pair<mesh::DaemonId, SessionId>, HostId> sessions_;
  std::map<OwnerId, Client> clients_;
  std::map<ClientId, OwnerId> by_token_;  // those that have not closed
  std::set<std::pair<Time, OwnerId>> absent_;
  std::list<OwnerId> unsettled_;
  std::set<ClientId> awaited_;  // whose hosts may have a lease from before the restart
  std::map<Rank, Member> members_;
  std::optional<Time> unused_since_;
  bool replaces_lost_ = false;  // until a new handle has been told, or one has written
  bool has_namesake_ = false;
  bool gave_up_ = false;  // on the last handle to go
  bool watchers_turn_ = false;
};

}  // namespace rdzv::store
