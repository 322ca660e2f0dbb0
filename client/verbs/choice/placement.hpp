// Decides which address each rank uses. A rank takes its fastest port, of those the nearest, then
// the one with the best kind of address, and then the one with the fewest ranks. Pure.
#pragma once

#include <optional>
#include <vector>

#include "client/verbs/choice/fabrics.hpp"

namespace rdzv::verbs {

// The port on each rail for each sharer of a list, if all ports reached each other. It needs only
// that list's ports. A sharer for which there are too few gets none.
std::vector<std::vector<uint32_t>> likeliest_ports(const Cluster& cluster, uint32_t list);
// The same for all ranks, as the best addresses of those ports.
Assignment likeliest_assignment(const Cluster& cluster);

// A group of connected ranks that no fabric serves.
struct Obstacle {
  size_t rail = 0;
  std::vector<Rank> odd;          // those that the best fabric leaves out
  std::vector<AddressId> fabric;  // what the others would use
};

struct PortPlan {
  Assignment assignment;  // the odd ranks have nothing
  std::optional<Obstacle> obstacle;
};

// For each rail, a group of connected ranks gets the fabric on which its slowest port is fastest.
PortPlan place(const Cluster& cluster, const std::vector<Probe>& probes);

// Whether a rank that lost its likeliest address has one that might serve it better than what it
// got, and that is not listed yet.
bool could_improve(const Cluster& cluster, const Assignment& likeliest, const Assignment& got);

}  // namespace rdzv::verbs
