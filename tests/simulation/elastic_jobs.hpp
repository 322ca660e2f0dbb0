// Scenarios in which a job grows, evicts ranks, or goes on with no more than half.
#pragma once

#include "tests/simulation/cluster.hpp"

namespace rdzv::sim {

void newcomers_are_taken_in(Cluster& cluster);
void a_former_root_sends_newcomers_on(Cluster& cluster);
void hung_ranks_are_evicted(Cluster& cluster);
void any_number_go_on_if_the_rest_died(Cluster& cluster);
void one_of_two_halves_goes_on(Cluster& cluster);
void a_late_minority_never_goes_on(Cluster& cluster);
void growth_and_evictions_under_any_fault(Cluster& cluster);

}  // namespace rdzv::sim
