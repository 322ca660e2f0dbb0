// What `status` and `peers` remember of each job name: how it ended, its latest exchange, its
// latest exchanges of endpoints, and the queue pairs that are on this host. An entry lasts for
// history-time, or while its job or one of its connections does. Over history-memory, the heaviest
// user's oldest entry goes. An entry shares no buffer with a job, so it weighs what it keeps alive.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <set>

#include "daemon/core/report/pair_log.hpp"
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

  // They age apart, since a later job of the same name may end without an exchange. `peers` shows
  // those before kEnd.
  enum class Record : uint8_t {
    kExchange,
    kEndpoints,  // an exchange of them, one for each step
    kPairs,
    kConnections,
    kEnd,
    kKept,
  };
  using Key = std::pair<Record, std::string>;
  struct Entry {
    Record kind() const { return key.first; }

    Key key;
    Exchange what;  // of an end, only the job and its id
    std::shared_ptr<const void> kept;
    uint64_t kept_bytes = 0;
    std::shared_ptr<PairLog> log;  // of kPairs and kConnections
    uint64_t serial = 0;           // which it keeps for life
    uint64_t order = 0;            // of its latest content, among all entries
    Time filled;                   // with that
    Time updated;                  // with that, or with its job's end
    Time renewed;                  // for history-time
    bool ended = false;
    uint64_t bytes = 0;
  };
  // One that record_connection() has put in a log.
  struct Connection {
    Uid uid = 0;
    std::string key;
    uint64_t log = 0;
    uint64_t serial = 0;
  };
  using LiveJobs = std::function<std::set<mesh::JobId>(Uid)>;

  History(Scheduler& scheduler, const Self& self);

  // The key of a pairwise job. That of a mesh job is its name.
  static std::string key_of(const std::vector<HostPort>& network);

  // Until this is called, no job counts as live.
  void renew_for(LiveJobs live) { live_ = std::move(live); }

  uint64_t largest_table() const { return self_.settings.history_memory / 4; }
  void record_exchange(const std::string& key, Exchange exchange);
  void record_end(const std::string& key, JobStatus job, mesh::JobId id = 0);
  void record_pairs(Uid uid, local::ShowQueuePairs shown);
  Connection record_connection(Uid uid, bool of_job, const std::string& store,
                               local::Pairing pairing);
  void record_closing(const Connection& connection);
  // Keeps alive, within the same bounds, what another part remembers of a job.
  void keep(const mesh::JobName& name, std::shared_ptr<const void> memory, uint64_t bytes);

  // Those for `peers`, until history next changes. Even for root, their digest must be `digest`.
  std::vector<const Entry*> visible(Uid asker, std::string_view digest) const;
  std::shared_ptr<const void> kept(const mesh::JobName& name) const;
  std::vector<JobStatus> ended(Uid asker) const;
  uint64_t memory() const { return bytes_; }

 private:
  using Entries = std::list<Entry>;
  struct Account {
    Entries entries;  // by when they were renewed
    std::map<Key, Entries::iterator> by_key;
    uint64_t bytes = 0;
  };

  const Entry* entry(Uid uid, const Key& key) const;
  // These two leave an entry that renew() has yet to weigh.
  Entry& replace(const Key& key, Exchange what);
  Entry& log_for(const Key& key, Exchange what);
  void add(const Key& key, Exchange what);
  void mark_filled(Entry& entry);
  void mark_ended(Entry& entry, const JobStatus& job);
  // Weighs it again too.
  void renew(Entry& entry);
  // Drops what is over the bounds, which may be any entry.
  void trim(Uid uid);
  void drop(Account& account, const Key& key);
  void drop_oldest(Account& account) { drop(account, account.entries.front().key); }
  void expire();
  void expire(Uid uid, Account& account);

  Scheduler& scheduler_;
  const Self& self_;
  LiveJobs live_;
  std::map<Uid, Account> accounts_;
  uint64_t bytes_ = 0;
  uint64_t last_serial_ = 0;
  Task timer_;
};

}  // namespace rdzv
