// Asks the devices what they have, and owns what is allocated on them. All of these throw Error.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/verbs/port_choice.hpp"

namespace rdzv::verbs {

struct Release {
  void operator()(ibv_context* context) const { ibv_close_device(context); }
  void operator()(ibv_pd* pd) const { ibv_dealloc_pd(pd); }
  void operator()(ibv_mr* mr) const { ibv_dereg_mr(mr); }
  void operator()(ibv_cq* cq) const { ibv_destroy_cq(cq); }
  void operator()(ibv_ah* ah) const { ibv_destroy_ah(ah); }
  void operator()(ibv_qp* qp) const { ibv_destroy_qp(qp); }
  void operator()(ibv_comp_channel* channel) const { ibv_destroy_comp_channel(channel); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

struct Device {
  std::shared_ptr<ibv_context> context;
  Owned<ibv_pd> pd;
};

// Of every device, in the order of their names. They keep it open. A device that the spec leaves
// out has only its name.
std::vector<Port> all_ports(const PortSpec& spec);
// The same, but a host with no device is an error.
std::vector<Port> required_ports(const PortSpec& spec);
// Of a device that is open already, and stays its owner's.
std::vector<Port> ports_of(ibv_context* context, const PartitionSpec& spec);
// The same ports as they are now.
std::vector<Port> queried_again(const std::vector<Port>& ports, const PartitionSpec& spec);

// The index that the endpoint's GID has now. An address that is removed and added gets another.
uint32_t find_gid_index(ibv_context* context, const Endpoint& endpoint);
// The entry of that port's table of partition keys.
Partition find_partition(ibv_context* context, uint8_t port, const PartitionSpec& spec);

Device open_device(const std::string& name);
// A new protection domain on that port's device.
Device open_device(const Port& port);
ibv_device_attr query_device(ibv_context* context);

Owned<ibv_mr> register_memory(ibv_pd* pd, void* address, size_t size, const Tuning& tuning);
Owned<ibv_cq> create_cq(ibv_context* context, uint64_t entries,
                        ibv_comp_channel* channel = nullptr);
Owned<ibv_comp_channel> create_channel(ibv_context* context);
// With `send_ops`, an extended one.
Owned<ibv_qp> create_qp(ibv_pd* pd, ibv_qp_init_attr attributes, uint64_t send_ops = 0);

}  // namespace rdzv::verbs
