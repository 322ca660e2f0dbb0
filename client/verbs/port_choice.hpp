// Which GIDs and which partition key of a port can be used, from what its device reports. Pure: it
// touches no device.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/verbs/endpoint.hpp"
#include "client/verbs/gpus.hpp"
#include "client/verbs/settings.hpp"

namespace rdzv::verbs {

struct Gid {
  unsigned index = 0;
  rdzv_verbs_link link = RDZV_VERBS_INFINIBAND;
  Address address;
  bool foreign = false;  // the table also holds the addresses of other network namespaces
  uint8_t prefix = 0;    // RoCE: the bits of its subnet, in the mapped form
};

struct Port {
  std::string device;
  unsigned number = 0;
  std::string fault;  // why the device as a whole is of no use
  ibv_port_state state = IBV_PORT_NOP;
  bool ethernet = false;
  bool needs_grh = false;
  uint16_t lid = 0;
  uint32_t mtu = 0;
  uint8_t read_depth = 0;
  std::vector<Gid> gids;        // only the entries in use, so an index is not a position
  std::vector<uint16_t> pkeys;  // the table, as far as it had to be read
  uint16_t sm_lid = 0;
  uint32_t rate_mbps = 0;
  bool near = true;                      // to this process's CPUs
  PciPlace place;                        // the last part of its path is its PCI address
  std::shared_ptr<ibv_context> context;  // the open device
};

struct Partition {
  uint16_t index = 0;
  uint16_t key = 0;
  std::string problem;
};

// A port with the GID to use on it, or with the reason why it cannot be used.
struct Choice {
  const Port* port = nullptr;
  Gid gid;
  Partition partition;
  std::string problem;

  AddressKind kind() const { return kind_of(gid.link, gid.address); }
};

const char* state_name(ibv_port_state state);

// "mlx5_0:1".
std::string port_name(const Port& port);
bool is_named(const Port& port, const DeviceName& name);

// Whether this entry of the table is the one wanted, so that the rest need not be read.
bool settles(const PartitionSpec& spec, uint16_t index, uint16_t key);
Partition choose_partition(const std::vector<uint16_t>& pkeys, const PartitionSpec& spec);

// The port's addresses that the spec allows, the best first. If there is none, a single one says
// why.
std::vector<Choice> usable_addresses(const Port& port, const PortSpec& spec);
// The first of those.
Choice choose_gid(const Port& port, const PortSpec& spec);
// Why the port itself is of no use, whatever its addresses; or "".
std::string state_problem(const Port& port);

// The spec of a rank whose device is already decided. A spec for another device is dropped.
PortSpec narrowed_to(const std::string& device, PortSpec spec, uint32_t local_rank);

// What the endpoints of all queue pairs on that port have in common.
Endpoint port_endpoint(const Choice& choice, const Tuning& tuning, const std::string& host);

}  // namespace rdzv::verbs
