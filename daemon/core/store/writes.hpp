// The writes to a store that its root has yet to apply, and who owns which key.
//
// A write waits for two things. If another handle owns one of its keys, that handle's host is asked
// whether it still lives, since its Exit may be on the way. Then the copies of its keys are
// recalled. Only after that is it applied, all at once, so nobody sees a value while a host could
// still give the one before.
//
// When an owner's standing changes, writes of the root's own settle its keys: they are erased,
// shelved or revived. A key on the shelf is lost to its owner once another has written it.
#pragma once

#include "daemon/core/store/copies.hpp"
#include "daemon/core/store/feeds.hpp"
#include "daemon/core/store/receipts.hpp"

namespace rdzv::store {

class Writes {
 public:
  using Id = Copies::WriteId;
  enum class Standing : uint8_t { kAlive, kLapsed, kClosed };
  struct Neighbours {
    Table& table;
    Copies& copies;
    Feeds& feeds;
    Receipts& receipts;
    Replies& replies;
    Task& task;  // which calls resume()
    std::function<void(OwnerId, Id)> challenge;
    std::function<void(OwnerId, const std::string& name, uint32_t backlog)> on_listening;
    std::function<void(OwnerId)> on_revived;  // it has nothing on the shelf any more
  };

  Writes(const Parts& parts, Uid uid, Neighbours neighbours);

  void submit(Caller caller, Write write);
  void cancel(Caller caller);
  // The owner that this write challenged is alive.
  void on_vouched(Id id);

  // Also has the writes that wait for that owner ask again.
  void set_standing(OwnerId owner, Standing standing);
  // Begins to settle some of its keys, and tells whether more are left.
  bool settle_some(OwnerId owner);
  bool has_shelved_keys(OwnerId owner) const;
  std::set<std::string> listeners_of(OwnerId owner) const;
  // For a key that the table has recalled. Its owner counts as alive.
  void adopt(const std::string& key, const Record& record, bool shelved);

  void wake(Id id);
  bool ready() const { return !ready_.empty(); }
  // Goes on with one that is ready.
  void resume();

 private:
  struct Pending {
    Caller caller;  // with no request, it settles its keys
    Write write;
    Charge charge;
    bool holds = false;
    OwnerId challenged = 0;
    OwnerId vouched = 0;
  };
  // It lasts as long as it has a key.
  struct Owner {
    Owner(Ledger& ledger, Uid uid);
    Standing standing = Standing::kAlive;
    std::set<std::string> keys;
    std::set<std::string> listeners;  // of those
    size_t shelved = 0;
    std::optional<std::string> unsettled;  // the first key that may be
    std::set<Id> challengers;
    Charge charge;
  };

  void add(Caller caller, Write write, uint64_t bytes);
  void attempt(Id id);
  const Item* owned_by_another(const Pending& pending);
  bool changes_nothing(const Pending& pending);
  Entries apply(const Pending& pending);
  Entry apply(const Pending& pending, const Item& item);
  void settle(const std::string& key);
  Entry put(const std::string& key, Value value, OwnerId owner, uint32_t backlog);
  Entry erase(const std::string& key);
  void discard(const std::string& key);
  Entry publish(Entry change);
  void leave_shelf(OwnerId id);
  void disown(OwnerId id, const std::string& key);
  void let_go(Pending& pending);
  void remove(Id id);
  // Of a handle that has closed or lapsed, so as good as deleted.
  bool is_orphan(const Record& record) const {
    return record.owner != 0 && owners_.at(record.owner).standing != Standing::kAlive;
  }

  const Parts parts_;
  const Uid uid_;
  const Neighbours with_;
  std::map<Id, Pending> pending_;
  std::map<Caller, Id> by_caller_;
  std::set<Id> ready_;
  std::map<OwnerId, Owner> owners_;
};

}  // namespace rdzv::store
