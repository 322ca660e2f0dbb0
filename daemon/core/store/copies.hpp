// What the hosts cache of a store, as its root knows it.
//
// A write first holds its keys, which recalls their copies. It may go on once each host has dropped
// them, or its lease has run out. A host uses its cache only within its lease, and a renewal
// reaches it after any Drop that came before. While a key is held, hosts that ask for it wait.
#pragma once

#include <functional>
#include <list>
#include <set>

#include "daemon/core/store/table.hpp"

namespace rdzv::store {

class Copies {
 public:
  using WriteId = uint64_t;
  struct Callbacks {
    std::function<void(HostId, Message)> send;
    std::function<void(WriteId)> wake;  // must only queue it
  };

  Copies(const Parts& parts, Uid uid, Table& table, Callbacks callbacks);

  void add_host(HostId id);
  // A host that was lost, and did not say so itself, may use its cache until its lease runs out.
  void remove_host(HostId id, bool lost);
  void handle(HostId from, const Fetch& fetch);
  void handle(HostId from, const Forget& forget);
  void handle(HostId from, const Dropped& dropped);
  void handle(HostId from, const Peek& peek);
  // Hosts that this root does not know may use what an earlier one gave them, until then.
  void await_strangers(Time until);
  // When the last lease that any host may have runs out.
  Time leases_end() const;

  void hold(const std::vector<Item>& items);
  // Whether a copy of a held key may still be in use. If so, the write is woken later.
  bool must_wait(const std::vector<Item>& items, WriteId write);
  void release(const std::vector<Item>& items);

  uint64_t reads() const { return reads_; }

 private:
  using RecallId = uint64_t;

  struct Host {
    Time lease_until;
    bool gone = false;
    size_t fetches = 0;
    std::set<std::string> absences;
    std::list<std::pair<RecallId, Time>> drops;  // unanswered, with the lease that each awaits
  };
  struct Recall {
    Recall(Copies& copies, RecallId id);
    std::vector<std::string> keys;
    std::multiset<Time> leases;  // of the hosts that have yet to answer
    std::vector<WriteId> writes;
    Charge charge;
    Task end;
  };
  struct Held {
    size_t holds = 0;
    RecallId recall = 0;
    std::set<HostId> wanted_by;
  };
  using KeysByHost = std::map<HostId, std::vector<std::string>>;

  void answer(HostId to, const std::vector<std::string>& keys, Fetched fetched);
  void read_ahead(HostId to, const std::string& key, Fetched& fetched);
  bool add_copy(Record& record, HostId host);
  void forget_absence(HostId host, const std::string& key);
  void take_copies(const std::string& key, KeysByHost& drops);
  void on_answer(Host& host);
  void finish(RecallId id);
  void release(const std::string& key, KeysByHost& wanted);
  void answer(const KeysByHost& wanted);
  void sweep();
  void end_waiting();
  void uncharge(uint64_t bytes) { charge_.set(charge_.bytes() - bytes); }

  const Parts parts_;
  const Uid uid_;
  Table& table_;
  const Callbacks callbacks_;
  Charge charge_;
  std::map<HostId, Host> hosts_;
  std::set<std::pair<Time, HostId>> gone_;
  std::set<std::pair<std::string, HostId>> absences_;
  std::map<std::string, Held> held_;
  std::map<RecallId, Recall> recalls_;
  uint64_t reads_ = 0;
  Task sweep_;
  Time strangers_until_;
  std::vector<WriteId> behind_strangers_;
  Task strangers_;
};

}  // namespace rdzv::store
