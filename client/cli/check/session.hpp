// The exchanges of `check`. A rank that has no usable device, or whose trials fail, still takes
// part in all of them, so that it holds nobody up and its cause is reported.
//
//   1. greeting     to all: that it runs this version of `check`
//   2. choice       those of verbs::Selection, which finds the ports that a job would get, and
//                   the ports that reach each other
//   3. inventory    to the leader, which then decides on each set of trials:
//   4. orders       from the leader; none ends the trials
//   5. offers       to each peer; then two barriers, around the first half of the traffic
//   6. findings     to the leader; back to 4
//   7. counters     to the leader
#pragma once

#include <optional>

#include "client/cli/check/adapters.hpp"
#include "client/cli/check/survey.hpp"
#include "client/cli/check/team.hpp"

namespace rdzv::check {

class Session {
 public:
  // Only the leader's plan counts.
  Session(Team& team, Adapters& adapters, const Plan& plan)
      : team_(team), adapters_(adapters), plan_(plan) {}

  void greet();
  // Only the leader gets a fabric.
  std::optional<Fabric> run();

 private:
  // The others wait for this rank no longer than the job's timeout.
  Duration patience() const;
  void probe_ports();
  Fabric lead(const std::map<Rank, std::string>& inventories);
  void follow();
  // Returns each rank's findings to the leader.
  std::map<Rank, std::string> carry_out(const Orders& orders);
  void show(const std::string& progress);

  Team& team_;
  Adapters& adapters_;
  Plan plan_;
  bool probing_ = true;  // unless some rank has it off
  Time last_shown_;
};

}  // namespace rdzv::check
