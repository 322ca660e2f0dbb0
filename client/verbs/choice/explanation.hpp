// The words for a choice of ports: why a rank has its port, and why a job has none.
#pragma once

#include <string>

#include "client/verbs/choice/host_ports.hpp"
#include "client/verbs/choice/placement.hpp"
#include "proto/error.hpp"

namespace rdzv::verbs {

// "A and B do not reach each other: ...", with the likely cause and its cure.
std::string describe_failure(const Endpoint& a, const Endpoint& b, Reach result);
// How to turn probing off, for the end of such an error.
extern const char* const kHowNotToProbe;

// Two ports that miss each other, the likely cause, and the ports that cannot be used.
std::string describe_obstacle(const Cluster& cluster, const std::vector<Probe>& probes,
                              const Obstacle& obstacle);
// The same, with the odd ranks.
Error explain(const Cluster& cluster, const std::vector<Probe>& probes, const Obstacle& obstacle);

// Why a process takes that port of its own, apart from where it leads.
std::string why_taken(const HostPorts& ports, const Port& taken, uint32_t position);

// The rank's ports that are faster than that one, or as fast and nearer, and on none of its rails,
// with why it does not have the best of them. Empty if there are none.
std::string passed_over(const Cluster& cluster, const std::vector<Probe>& probes,
                        const HostPorts& ports, Rank rank, const std::vector<AddressId>& own,
                        size_t rail);

// Both of those, for one rail of a rank.
std::string why_chosen(const Cluster& cluster, const std::vector<Probe>& probes,
                       const HostPorts& ports, Rank rank, const std::vector<AddressId>& own,
                       size_t rail, bool probed);

// Whether the rank has a port, usable or not, that is faster than one of its rails and is on none.
bool leaves_faster_idle(const Cluster& cluster, Rank rank, const std::vector<AddressId>& own);

}  // namespace rdzv::verbs
