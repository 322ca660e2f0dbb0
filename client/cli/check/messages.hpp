// What the ranks of `check` tell each other, as JSON. The readers throw ParseError. Pure.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "client/cli/check/fabric.hpp"

namespace rdzv::check {

// One end of a trial.
struct Task {
  uint32_t id = 0;
  Rank peer = 0;
  uint32_t slot = 0;  // of the port in this rank's inventory
  bool leads = true;  // it sends first
};

struct Orders {
  Kind kind = Kind::kReach;
  std::vector<Task> tasks;  // by ascending id
};

using Findings = std::map<uint32_t, Finding>;        // by the task's id
using RisenCounters = std::map<uint32_t, Counters>;  // by the port's slot

std::string encode(const Inventory& inventory);
std::string encode(const Orders& orders);
std::string encode(const Findings& findings);
std::string encode(const RisenCounters& counters);

Inventory decode_inventory(const std::string& text);
Orders decode_orders(const std::string& text);
Findings decode_findings(const std::string& text);
RisenCounters decode_counters(const std::string& text);

// Each rank's part of the fabric's trials from `first` on. A task's id is its trial's index.
std::map<Rank, Orders> make_orders(const Fabric& fabric, size_t first);
// Puts what a rank found into its ends of the trials.
void file_findings(Fabric& fabric, Rank rank, const Findings& findings);
void file_counters(Fabric& fabric, const std::map<Rank, RisenCounters>& by_rank);

}  // namespace rdzv::check
