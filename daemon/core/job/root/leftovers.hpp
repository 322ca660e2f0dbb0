// Finds the workers that are left over from an earlier launch, by their LaunchAge.
//
// A claim that was slow on its way makes its agent seem younger than it is, and so does a host
// whose clock is ahead. The earlier of the two readings counts, so it takes both at once, each of
// more than the agent needs to load PyTorch, to refuse a rank wrongly.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "proto/error.hpp"
#include "proto/mesh_values.hpp"

namespace rdzv {

class Leftovers {
 public:
  // The latest time at which the claim's worker can have started.
  static Time started_by(const mesh::Claim& claim, Time now) {
    return claim.age && claim.age->worker_ms != 0 ? now - from_ms(claim.age->worker_ms)
                                                  : Time::max();
  }

  std::optional<Error> check(Rank rank, Time started_by) const {
    if (started_by >= earliest_worker_) return std::nullopt;
    return Error(RDZV_MISMATCH,
                 fmt::format("this rank {} is left over from an earlier launch, since it is older "
                             "than the torchrun of rank {}. Start torchrun again on every host",
                             rank, its_rank_),
                 {its_rank_});
  }

  // True if claims that had passed may now be left over.
  bool follow(const mesh::Claim& claim, Time now, Duration to_calendar) {
    constexpr Duration kRounding = 100ms;  // a process's start is known in ticks
    const LaunchAge age = claim.age.value_or(LaunchAge());
    if (age.agent_ms == 0 || from_ms(age.agent_ms) == kLongestDuration) return false;
    const uint64_t calendar = to_ms(now.time_since_epoch() + to_calendar);
    const Duration on_its_way = from_ms(calendar - std::min(age.clock_ms, calendar));
    const Time agent = now - on_its_way - from_ms(age.agent_ms) - kRounding;
    if (agent <= earliest_worker_) return false;
    earliest_worker_ = agent;
    its_rank_ = claim.arrival.rank;
    return true;
  }

 private:
  Time earliest_worker_ = Time::min();  // when the newest agent started
  Rank its_rank_ = 0;
};

}  // namespace rdzv
