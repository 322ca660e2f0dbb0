// The cluster as the file `wiring` describes it, and where its packets go. ports.py writes that
// file, and explains the members.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "tests/fabric/model/verbs.hpp"

namespace model {

struct Subnet {
  ibv_gid base{};
  int bits = -1;  // there is none

  bool contains(const ibv_gid& address) const;
};

struct Port {
  std::string host, device, wire, interface;
  bool ethernet, needs_grh, hears_own_host, dmabuf;
  int state, gbps, lid, sm_lid, max_cqe;
  uint32_t max_qp_wr, mtu, carries, loses_percent, loses_first, vendor;
  uint64_t guid;
  Subnet segment, route;
  std::vector<uint16_t> pkeys;
  std::vector<ibv_gid_entry> gids;

  const ibv_gid_entry* gid_at(uint32_t index) const;
  const ibv_gid_entry* find_gid(const ibv_gid& gid, uint32_t type) const;
};

// An address, with the source that its GID index meant when the kernel was given it.
struct Path {
  ibv_ah_attr address;
  ibv_gid_entry source;
};

struct Wiring {
  std::chrono::microseconds command_time, lost_time, neighbour_time;
  uint32_t most_neighbours;
  std::vector<Port> ports;

  // The port at which a packet arrives.
  std::optional<uint32_t> destination(uint32_t from, const Path& path) const;
};

// As it is now. Hold the Lock for as long as you use it.
const Wiring& wiring();

bool is_v4(const ibv_gid& gid);
// Whether an Ethernet port hands such a packet to its gateway.
bool is_routed(const Port& from, const Path& path);

}  // namespace model
