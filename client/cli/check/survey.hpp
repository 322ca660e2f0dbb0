// Decides which trials to run, and gives each port its verdict. Pure: the traffic is the Runner's
// business, so a made-up fabric can stand in for a real one.
//
// A trial that fails does not tell which end is at fault. So a port that has done nothing right is
// tried again against ports that have, and it is blamed only if it fails with those too.
#pragma once

#include <functional>
#include <string>

#include "client/cli/check/fabric.hpp"

namespace rdzv::check {

// Past these the pairs are sampled. They bound the first rank's memory, and every rank's.
constexpr size_t kMostPairs = 1 << 17;
constexpr size_t kMostPeers = 512;
// Rounds are no bound on the number of retests, so they have their own.
constexpr size_t kMostRetestsOfAPartner = 64;

constexpr uint32_t kDefaultRounds = 32;
// How far below the usual bandwidth a pair may be, in per cent. Soft-RoCE's speed is the CPU's.
constexpr uint32_t kHardwareTolerance = 10;
constexpr uint32_t kEmulatedTolerance = 80;

struct Plan {
  bool all_devices = false;
  bool bandwidth = false;
  uint32_t rounds = kDefaultRounds;
  std::optional<uint32_t> tolerance;
};

// Runs the fabric's trials from `first` on, all at once, and fills in what they found. They are of
// one kind. `progress` says how far the check has come.
using Runner = std::function<void(Fabric& fabric, size_t first, const std::string& progress)>;

Fabric survey(const std::map<Rank, Inventory>& inventories, const Plan& plan, const Runner& run);

// Its parts.
void survey_reach(Fabric& fabric, const Runner& run);
void survey_speed(Fabric& fabric, const Plan& plan, const Runner& run);
// Warns of rates, MTUs and firmware that differ from the others'.
void compare_ports(Fabric& fabric);

// What to look at when a trial ends so, as a question or an instruction.
std::string advice_for(Fault fault, const PortFacts& port);

}  // namespace rdzv::check
