// What `status` and `peers` remember of each job name: how it ended, and its latest exchange. An
// entry lasts for history-time. Over history-memory, the heaviest user's oldest entry goes. An
// entry shares no buffer with a job, so it weighs what it keeps alive.
#pragma once

#include <list>
#include <map>
#include <memory>

#include "daemon/core/runtime/scheduler.hpp"
#include "daemon/core/runtime/self.hpp"

namespace rdzv {

class History {
 public:
  struct Exchange {
    JobStatus job;
    std::shared_ptr<const Placement> placement;
    std::shared_ptr<const Rope> table;  // null if it was too large to keep
    mesh::JobId id = 0;
    Bytes roster;  // which has the placement, if that is null
  };

  History(Scheduler& scheduler, const Self& self);

  // The key of a pairwise job. That of a mesh job is its name.
  static std::string key_of(const std::vector<HostPort>& network);

  uint64_t largest_table() const { return self_.settings.history_memory / 4; }
  void record_exchange(const std::string& key, Exchange exchange);
  void record_end(const std::string& key, JobStatus job, mesh::JobId id = 0);
  // Keeps alive, within the same bounds, what another part remembers of a job.
  void keep(const mesh::JobName& name, std::shared_ptr<const void> memory, uint64_t bytes);
  // So that a rank which comes back, or starts to watch, learns of it.
  void record_cancellation(const mesh::JobName& name, mesh::JobId id, const std::string& message);

  // The latest with one of these keys or names, or of all if there are none. Root looks among every
  // user's jobs if it has no such job. Even for root, the job's digest must be `digest`.
  std::optional<Exchange> find(Uid asker, const std::vector<std::string>& keys,
                               std::string_view digest) const;
  std::optional<Error> cancellation(const mesh::JobName& name, mesh::JobId id) const;
  std::shared_ptr<const void> kept(const mesh::JobName& name) const;
  std::vector<JobStatus> ended(Uid asker) const;
  uint64_t memory() const { return bytes_; }

 private:
  // They age apart, since a later job of the same name may end without an exchange.
  enum class Record : uint8_t { kExchange, kEnd, kKept, kCancellation };
  using Key = std::pair<Record, std::string>;
  struct Entry {
    Key key;
    Exchange what;  // of an end, only the job
    Time updated;
    uint64_t bytes = 0;
    std::shared_ptr<const void> kept;
  };
  struct Account {
    std::list<Entry> entries;  // oldest first
    std::map<Key, std::list<Entry>::iterator> by_key;
    uint64_t bytes = 0;
  };

  const Entry* entry(Uid uid, const Key& key) const;
  void add(const Key& key, Exchange what, std::shared_ptr<const void> kept = {},
           uint64_t kept_bytes = 0);
  void drop(Account& account, const Key& key);
  void drop_oldest(Account& account) { drop(account, account.entries.front().key); }
  void expire();

  Scheduler& scheduler_;
  const Self& self_;
  std::map<Uid, Account> accounts_;
  uint64_t bytes_ = 0;
  Task timer_;
};

}  // namespace rdzv
