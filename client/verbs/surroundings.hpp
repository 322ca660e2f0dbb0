// What the host, rather than the device, knows of a port: whose its addresses are, its rate, and
// where it is on the bus. What cannot be learnt is left as it was.
#pragma once

#include <string>
#include <vector>

#include "client/verbs/port_choice.hpp"

namespace rdzv::verbs {

void mark_foreign_gids(std::vector<Port>& ports);
// Fills in each port's rate and place, and whether it is near this process's CPUs.
void locate(std::vector<Port>& ports);

// The first line of a file under /sys/class/infiniband/DEVICE, or "".
std::string device_attribute(const std::string& device, const std::string& path);

// The kernel's table of neighbours, which all ports and namespaces of a host share. Each RoCE peer
// on a port's own link needs an entry.
struct NeighbourTable {
  uint64_t limit = 1024;  // gc_thresh3, which a container cannot read, or else its default
  uint64_t entries = 0;   // 0 if the limit could not be read
  std::string setting;    // the sysctl's whole name

  bool nearly_full() const { return 10 * entries >= 9 * limit; }
};
NeighbourTable neighbour_table(bool ipv4);

// Whether a list such as "0-15,32-47" names any of these CPUs. An empty list is near to all.
bool names_any_cpu(const std::string& list, const std::vector<unsigned>& cpus);

}  // namespace rdzv::verbs
