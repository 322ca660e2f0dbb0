#include "tests/simulation/held_jobs.hpp"

namespace rdzv::sim {

Ranks launch_until_held(Cluster& cluster, const Job& job) {
  const Ranks ranks = cluster.launch(job, 100ms);
  for (const Process* rank : ranks) {
    const auto is_held = [&] { return rank->completed() == job.held_before; };
    require(cluster.world.run_until(is_held, 1min), *rank, "make its first calls");
  }
  return ranks;
}

void release(Cluster& cluster, const Ranks& ranks, Duration spread) {
  for (Process* rank : ranks) {
    cluster.world.after(cluster.world.up_to(spread), [rank] { rank->release(); });
  }
}

Process& latest(Process& process) {
  Process* at = &process;
  while (at->next != nullptr) at = at->next;
  return *at;
}

HostId any_host_of(Cluster& cluster, const Job& job) {
  return cluster.world.chance(40) ? job.root : job.host_of[cluster.world.below(job.size())];
}

void let_faults_pass(Cluster& cluster) {
  cluster.await_ranks();
  cluster.world.run_for(4min);
}

}  // namespace rdzv::sim
