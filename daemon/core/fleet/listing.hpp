// Puts together what the daemon's parts know of each job: its ranks here, with their processes, and
// what its root knows if that is here too. It changes none of them.
#pragma once

#include "daemon/core/job/host/host_job_table.hpp"
#include "daemon/core/job/host/newcomers.hpp"
#include "daemon/core/job/root/forming_table.hpp"
#include "daemon/core/job/root/root_job_table.hpp"
#include "daemon/core/local/local_connection.hpp"
#include "daemon/core/pairwise/service.hpp"

namespace rdzv {

using Connections = std::map<Handle, LocalConnection>;

struct LiveJob {
  // What it waits under until it starts.
  mesh::JobName name() const { return {status.uid, name_with_step(status.name, status.step)}; }

  JobStatus status;         // whose name still holds the digest of any secret
  mesh::JobId id = 0;       // 0 until it has started
  mesh::DaemonId root = 0;  // 0 if it has none, or that has not been found
  std::vector<LocalRank> ranks;
  bool has_successor = false;
};

class Listing {
 public:
  struct Sources {
    const Self& self;
    const Connections& connections;
    const History& history;
    const PendingTable& pending;
    const Newcomers& newcomers;
    const HostJobTable& hosted;
    FormingTable& forming;
    RootJobTable& rooted;
    const PairwiseService& pairwise;
  };
  // Of the local ranks' calls that are under way, whoever's they are.
  struct Waits {
    uint64_t jobs = 0;
    std::optional<Time> oldest;
  };

  explicit Listing(Sources sources) : from_(sources) {}

  std::vector<LiveJob> live(Uid asker) const;
  // As `status` shows them: the live ones and then those that have ended, with no digests.
  std::vector<JobStatus> shown(Uid asker) const;
  Waits waits() const;

 private:
  // A user, and a job's id if it has started, or else its name.
  using Key = std::tuple<Uid, mesh::JobId, std::string_view>;

  void add_unstarted(Uid asker, std::vector<LiveJob>& all) const;
  void add_started(Uid asker, std::vector<LiveJob>& all) const;
  void add_ranks(Uid asker, std::vector<LiveJob>& all) const;
  Key key_of(Uid uid, const LocalRank& rank) const;

  const Sources from_;
};

}  // namespace rdzv
