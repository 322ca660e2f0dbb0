// The scenarios of jobs that outlive their daemons and their ranks.
#pragma once

#include "tests/simulation/cluster.hpp"

namespace rdzv::sim {

void outages_between_calls_are_invisible(Cluster& cluster);
void restarts_while_ranks_wait_are_invisible(Cluster& cluster);
void watchers_learn_every_loss(Cluster& cluster);
void a_cancel_ends_one_job(Cluster& cluster);
void survivors_shrink(Cluster& cluster);
void newcomers_replace_the_lost(Cluster& cluster);
void a_partition_makes_one_successor(Cluster& cluster);
void recoveries_under_any_fault(Cluster& cluster);

}  // namespace rdzv::sim
