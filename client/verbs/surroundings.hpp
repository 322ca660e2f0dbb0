// What the host, rather than the device, knows of a port: whose its addresses are, where they lead,
// its rate, and whether it is near this process. What cannot be learnt is left as it was.
#pragma once

#include <string>
#include <vector>

#include "client/verbs/port_choice.hpp"

namespace rdzv::verbs {

void mark_foreign_gids(std::vector<Port>& ports);
// Fills in each port's rate and nearness, and each GID's network and whether it is solitary.
void locate(std::vector<Port>& ports);

// The first line of a file under /sys/class/infiniband/DEVICE, or "".
std::string device_attribute(const std::string& device, const std::string& path);

// The kernel's table of neighbours, which all ports and namespaces of a host share. Each RoCE peer
// on a port's own link needs an entry.
struct NeighbourTable {
  uint64_t limit = 1024;  // gc_thresh3, which a container cannot read, or else its default
  uint64_t entries = 0;
  std::string setting;  // the sysctl's whole name

  bool nearly_full() const { return 10 * entries >= 9 * limit; }
};
NeighbourTable neighbour_table(bool ipv4);

// The rest is pure.

struct Route {
  Subnet destination;
  uint32_t interface = 0;
  bool local = false;  // the destination is an address of that interface
  bool gateway = false;
};

// The widest network around one of our addresses that its interface has a route to, or "". A
// default route does not count, since it says nothing of where the cable leads.
std::string routed_network(const std::vector<Route>& routes, const Address& address);

// Whether one of our addresses is on the link of another, with no router between them.
bool is_on_link(const std::vector<Route>& routes, const Address& from, const Address& to);

// Whether a list such as "0-15,32-47" names any of these CPUs. An empty list is near to all.
bool names_any_cpu(const std::string& list, const std::vector<unsigned>& cpus);

}  // namespace rdzv::verbs
