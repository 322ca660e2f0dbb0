// The exchanges of `check`. A rank that has no usable device, or whose trials fail, still takes
// part in all of them, so that it holds nobody up and its cause is reported.
//
//   1. greeting     to all: that it runs this version of `check`
//   2. inventory    to the leader, which then decides on each set of trials:
//   3. orders       from the leader; none ends the trials
//   4. offers       to each peer; then two barriers, around the first half of the traffic
//   5. findings     to the leader; back to 3
//   6. counters     to the leader
#pragma once

#include <optional>

#include "client/cli/check/adapters.hpp"
#include "client/cli/check/survey.hpp"
#include "client/cli/check/team.hpp"

namespace rdzv::check {

class Session {
 public:
  Session(Team& team, Adapters& adapters) : team_(team), adapters_(adapters) {}

  void greet();
  // Only the leader gets a fabric, and only its arguments count.
  std::optional<Fabric> run(bool all_devices, const Plan& plan);

 private:
  Fabric lead(const std::map<Rank, std::string>& inventories, bool all_devices, const Plan& plan);
  void follow();
  // Returns each rank's findings to the leader.
  std::map<Rank, std::string> carry_out(const Orders& orders);
  void show(const std::string& progress);

  Team& team_;
  Adapters& adapters_;
  Time last_shown_;
};

}  // namespace rdzv::check
