// The watches of a store, at its root. Those of one prefix share a log of its changes, which is
// bounded. A watcher takes one batch at a time, first of the keys that there are and then of the
// log. One that the log has left behind starts again.
#pragma once

#include <deque>
#include <set>

#include "daemon/core/store/replies.hpp"

namespace rdzv::store {

class Feeds {
 public:
  Feeds(const Parts& parts, Uid uid, const Table& table, Replies& replies)
      : parts_(parts), uid_(uid), table_(table), replies_(replies) {}

  void watch(Caller caller, const Watch& request);
  void more(Caller caller);
  void cancel(Caller caller);
  // These two return their effort.
  Effort publish(const Entry& change);
  // Sends one watcher its batch. There must be one that is ready.
  Effort serve();
  bool ready() const { return !ready_.empty(); }
  // Gives up the logs, to make room for a write.
  void shed();

  size_t watchers() const { return watchers_.size(); }

 private:
  struct Feed {
    Feed(Ledger& ledger, Uid uid) : charge(ledger, uid) {}
    uint64_t end() const { return first + log.size(); }

    std::deque<Entry> log;
    uint64_t first = 0;  // the position of the log's front
    size_t bytes = 0;
    std::multiset<uint64_t> positions;  // of its watchers
    std::set<Caller> idle;              // those that wait for a change
    Charge charge;
  };
  using ByPrefix = std::map<std::string, Feed, std::less<>>;

  struct Watcher {
    ByPrefix::iterator feed;
    uint64_t position = 0;
    bool with_values = false;
    bool once = false;
    Charge charge;
    bool synced = false;
    std::optional<std::string> listed;  // until then, the last key that it was given
  };
  struct Batch;

  void read_log(Watcher& watcher, Batch& batch);
  void read_keys(Watcher& watcher, Batch& batch) const;
  static void trim(Feed& feed, size_t most);

  const Parts parts_;
  const Uid uid_;
  const Table& table_;
  Replies& replies_;
  ByPrefix feeds_;
  std::map<size_t, size_t> lengths_;  // how many prefixes have each
  std::map<Caller, Watcher> watchers_;
  std::set<Caller> ready_;
  Caller last_served_;
};

}  // namespace rdzv::store
