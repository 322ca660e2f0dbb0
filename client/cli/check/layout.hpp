// From the ranks' inventories to ports, testers and rails. Ports that cannot be tested get their
// verdicts here. Pure.
#pragma once

#include <map>
#include <set>

#include "client/cli/check/fabric.hpp"

namespace rdzv::check {

// Each rank tests the port that connect_all would give it, or with `all_devices` each usable port
// is tested by one rank of its host.
Fabric lay_out(const std::map<Rank, Inventory>& inventories, bool all_devices);

// The ports that are not meant to leave their host, such as those that manage NVLink.
std::set<size_t> find_private_ports(const std::vector<Port>& ports);

// Sorts the testers of all devices into rails, and blames the ports that are missing from one.
void find_rails(Fabric& fabric);

}  // namespace rdzv::check
