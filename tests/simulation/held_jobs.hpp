// For scenarios that hold a job between two calls, set a fault up, and let it go on.
#pragma once

#include "tests/simulation/expectations.hpp"

namespace rdzv::sim {

Ranks launch_until_held(Cluster& cluster, const Job& job);
void release(Cluster& cluster, const Ranks& ranks, Duration spread);
// Where the process is now.
Process& latest(Process& process);
// Often its root, which may have no rank.
HostId any_host_of(Cluster& cluster, const Job& job);
// Until every host has its power back, and the kernel's retransmissions have caught up.
void let_faults_pass(Cluster& cluster);

}  // namespace rdzv::sim
