// Which pairs of addresses are tried. A host tries its own ports and those of four others, so the
// work of a port does not grow with the job; that the rest reach each other follows through those.
// Where ranks name their peers, only ranks that are to be connected are tried. Pure.
#pragma once

#include <utility>
#include <vector>

#include "client/verbs/choice/cluster.hpp"

namespace rdzv::verbs {

// The smaller id comes first.
using AddressPair = std::pair<AddressId, AddressId>;

// Both are in ascending order. With `host`, they give only the pairs that have an end there.

// The pairs that this assignment uses.
std::vector<AddressPair> pairs_of(const Cluster& cluster, const Assignment& assignment,
                                  std::optional<uint32_t> host = {});
// All pairs of listed addresses that are alike.
std::vector<AddressPair> all_pairs(const Cluster& cluster, std::optional<uint32_t> host = {});

// Sets of ranks that are connected, directly or through others. It leaves out those with no port.
std::vector<std::vector<Rank>> connected_groups(const Cluster& cluster);

}  // namespace rdzv::verbs
