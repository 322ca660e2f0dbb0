// The writes to a store that its root has yet to apply, and who owns which key.
//
// A write waits for two things. If another handle owns one of its keys, that handle's host is asked
// whether it still lives, since its Exit may be on the way. Then the copies of its keys are
// recalled. Only after that is it applied, all at once, so nobody sees a value while a host could
// still give the one before.
#pragma once

#include "daemon/core/store/copies.hpp"
#include "daemon/core/store/feeds.hpp"
#include "daemon/core/store/pairings.hpp"

namespace rdzv::store {

class Writes {
 public:
  using Id = Copies::WriteId;
  struct Neighbours {
    Table& table;
    Copies& copies;
    Feeds& feeds;
    Pairings& pairings;
    Replies& replies;
    Task& task;  // which calls resume()
    std::function<void(OwnerId, Id)> challenge;
  };

  Writes(const Parts& parts, Uid uid, Neighbours neighbours);

  void submit(Caller caller, Write write);
  void cancel(Caller caller);
  // The owner that this write challenged is alive.
  void on_vouched(Id id);
  // For a handle that has closed: deletes some of its keys, and tells whether more are left.
  bool release_keys_of(OwnerId owner);

  void wake(Id id);
  bool ready() const { return !ready_.empty(); }
  // Goes on with one that is ready.
  void resume();

 private:
  struct Pending {
    Caller caller;
    Write write;
    Charge charge;
    bool holds = false;
    OwnerId challenged = 0;
    OwnerId vouched = 0;
  };
  struct Owner {
    Owner(Ledger& ledger, Uid uid) : charge(ledger, uid) {}
    std::set<std::string> keys;
    std::set<Id> challengers;
    Charge charge;
  };

  void add(Caller caller, Write write, uint64_t bytes);
  void attempt(Id id);
  const Item* owned_by_another(const Pending& pending);
  bool changes_nothing(const Pending& pending);
  Entries apply(const Pending& pending);
  Entry put(const std::string& key, Value value, OwnerId owner);
  Entry erase(const std::string& key);
  void let_go(Pending& pending);
  void remove(Id id);
  // Of a handle that has closed, so as good as deleted.
  bool is_orphan(const Record& record) const {
    return record.owner != 0 && !owners_.contains(record.owner);
  }

  const Parts parts_;
  const Uid uid_;
  const Neighbours with_;
  std::map<Id, Pending> pending_;
  std::map<Caller, Id> by_caller_;
  std::set<Id> ready_;
  std::map<OwnerId, Owner> owners_;
  std::map<OwnerId, Owner> closed_;
};

}  // namespace rdzv::store
