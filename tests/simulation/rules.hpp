// The rules that hold alike in a job, in a new subgroup and in a new successor.
#pragma once

#include "tests/simulation/cluster.hpp"

namespace rdzv::sim {

void a_barrier_passes_for_all_who_stay(Cluster& cluster);
void no_error_blames_a_rank_that_only_waited(Cluster& cluster);
void a_loss_is_always_reported(Cluster& cluster);
void ranks_in_touch_with_a_majority_go_on(Cluster& cluster);

}  // namespace rdzv::sim
