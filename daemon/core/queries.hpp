// Answers a client's questions about the daemon: status, peers, metrics and probes. It is the one
// part besides the wiring that looks into all the others, and it changes none of them.
#pragma once

#include "daemon/core/collective/coordinators.hpp"
#include "daemon/core/collective/jobs.hpp"
#include "daemon/core/group/censuses.hpp"
#include "daemon/core/group/forming_groups.hpp"
#include "daemon/core/group/newcomers.hpp"
#include "daemon/core/pairwise/service.hpp"
#include "daemon/core/store/service.hpp"

namespace rdzv {

class Queries {
 public:
  struct Sources {
    Surroundings net;
    Ledger& ledger;
    const Peers& peers;
    const History& history;
    Outcomes& outcomes;
    const PendingJobs& pending;
    const Newcomers& newcomers;
    const Attendances& attendances;
    const Jobs& jobs;
    FormingGroups& forming;
    Censuses& censuses;
    Coordinators& coordinators;
    const PairwiseService& pairwise;
    const StoreService& stores;
    std::function<size_t()> clients;
  };

  explicit Queries(Sources sources)
      : from_(std::move(sources)), started_(from_.net.scheduler.now()) {}

  void answer(const local::GetStatus& query, const SharedRequest& request);
  void answer(const local::GetPeers& query, const SharedRequest& request);
  void answer(const local::GetMetrics& query, const SharedRequest& request);
  void answer(local::Probe& query, const SharedRequest& request);
  void drop_queries_of(Handle connection);

 private:
  std::vector<JobStatus> jobs(Uid asker);
  Error no_exchange(const local::GetPeers& query, Uid asker);

  Sources from_;
  const Time started_;
  std::map<std::pair<Handle, uint64_t>, std::unique_ptr<HostProbe>> probes_;
};

}  // namespace rdzv
