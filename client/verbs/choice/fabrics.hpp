// Turns the results of probes into fabrics: sets of addresses that reach each other. Pure.
#pragma once

#include <vector>

#include "client/verbs/choice/schedule.hpp"

namespace rdzv::verbs {

// Of the two ends' results, the earlier here is the pair's. Each is sent as its character.
enum class Reach : char {
  kReached = '0',
  kIncompatible,  // compare_pair says why
  kNoProbe,       // an end could not make the queue pair that probes
  kTableFull,     // the address did not resolve, and the kernel's neighbour table is full
  kUnresolved,
  kRefused,  // the kernel refused the address for another reason, such as a missing route
  kSilent,
  kUntried,  // time ran out first
};

struct Probe {
  AddressPair pair;
  Reach result;
};

// Each names, for every address, the smallest id in its fabric. Reach is taken to be transitive, so
// an address that was seen to miss another host's member of its fabric is put out, into one of its
// own. Ports of one host that miss each other stay, since only that host's ranks need to care.
struct Fabrics {
  std::vector<AddressId> routed;
  // Only through addresses of one subnet, which still works where a router or a route is missing.
  std::vector<AddressId> on_link;
};

Fabrics find_fabrics(const Cluster& cluster, const std::vector<Probe>& probes);

// `probes` are in the order of their pairs. Null if those two were not tried.
const Probe* find_probe(const std::vector<Probe>& probes, AddressId a, AddressId b);

}  // namespace rdzv::verbs
