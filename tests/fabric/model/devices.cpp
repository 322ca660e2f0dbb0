// The devices that a process sees, which are those that bear its host's name, and their queries.
// verbs.h's inline functions come back through a context's table of operations.
#include <net/if.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>

#include "tests/fabric/model/firmware.hpp"
#include "tests/fabric/model/transport.hpp"

using namespace model;

namespace {

constexpr int kGidTable = 16;

std::vector<Device> own_devices() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const Lock lock;
  std::vector<Device> devices;
  for (uint32_t i = 0; i < wiring().ports.size(); i++) {
    const Port& port = wiring().ports[i];
    if (port.host != host.data()) continue;
    Device d{{.node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB}, i, port.guid};
    const char* name = port.device.c_str();
    std::snprintf(d.name, sizeof d.name, "%s", name);
    std::snprintf(d.dev_name, sizeof d.dev_name, "uverbs%zu", devices.size());
    std::snprintf(d.ibdev_path, sizeof d.ibdev_path, "/sys/class/infiniband/%s", name);
    devices.push_back(d);
  }
  return devices;
}

Port describe(const ibv_context* context) {
  const Lock lock;
  return wiring().ports[port_of(context)];
}

std::vector<ibv_gid_entry> gid_table(const ibv_context* context) {
  Port port = describe(context);
  const unsigned interface = port.ethernet ? if_nametoindex(port.interface.c_str()) : 0;
  for (ibv_gid_entry& entry : port.gids) entry.ndev_ifindex = interface;
  return std::move(port.gids);
}

int query_port(ibv_context* context, uint8_t number, ibv_port_attr* out, size_t size) {
  if (number != 1) return EINVAL;
  command(context, "query_port");
  const Port port = describe(context);
  const auto mtu = static_cast<ibv_mtu>(std::countr_zero(port.mtu / 128));
  const int lanes = port.gbps < 100 ? 1 : 4;
  ibv_port_attr a{static_cast<ibv_port_state>(port.state), IBV_MTU_4096, mtu, kGidTable};
  a.max_msg_sz = 1 << 30;
  a.pkey_tbl_len = port.pkeys.size();
  a.lid = port.lid;
  a.sm_lid = port.sm_lid;
  a.active_width = lanes == 1 ? 1 : 2;
  a.active_speed = port.gbps / lanes / 25 * 32;  // 32 is EDR, 64 HDR and 128 NDR
  a.phys_state = port.state == IBV_PORT_DOWN ? 3 : 5;
  a.link_layer = port.ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND;
  a.flags = port.ethernet || port.needs_grh ? IBV_QPF_GRH_REQUIRED : 0;
  std::memcpy(out, &a, std::min(size, sizeof a));
  return 0;
}

}  // namespace

ibv_device** ibv_get_device_list(int* count) {
  static auto& devices = *new std::vector(own_devices());  // outlives the program's own statics
  auto** list = new ibv_device*[devices.size() + 1]();
  std::ranges::transform(devices, list, [](Device& device) { return &device; });
  if (count != nullptr) *count = static_cast<int>(devices.size());
  return list;
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }
const char* ibv_get_device_name(ibv_device* device) { return device->name; }
int ibv_get_device_index(ibv_device* device) { return static_cast<Device*>(device)->port; }
__be64 ibv_get_device_guid(ibv_device* device) {
  return htobe64(static_cast<Device*>(device)->guid);
}

ibv_context* ibv_open_device(ibv_device* device) {
  auto* whole = new verbs_context{.query_port = query_port, .sz = sizeof(verbs_context)};
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  whole->context = {device, {}, -1, -1, 1, {}, __VERBS_ABI_IS_EXTENDED};
  ibv_context_ops& ops = whole->context.ops;
  ops.post_send = post_send;
  ops.post_recv = post_recv;
  ops.post_srq_recv = post_srq_recv;
  ops.poll_cq = poll_cq;
  ops.req_notify_cq = req_notify_cq;
  command(&whole->context, "open_device");
  return &whole->context;
}

int ibv_close_device(ibv_context* context) {
  command(context, "close_device");
  delete verbs_get_ctx(context);
  return 0;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* a) {
  command(context, "query_device");
  const Port port = describe(context);
  *a = {"1.0.0", htobe64(port.guid), htobe64(port.guid), UINT64_MAX, 4096, port.vendor};
  a->max_qp = kMostQpns;
  a->max_cq = a->max_mr = a->max_pd = a->max_ah = a->max_srq = 1 << 17;
  a->max_qp_wr = a->max_srq_wr = static_cast<int>(port.max_qp_wr);
  a->max_cqe = port.max_cqe;
  a->max_sge = a->max_sge_rd = a->max_srq_sge = kMostSges;
  a->max_qp_rd_atom = a->max_qp_init_rd_atom = 16;
  a->max_pkeys = 128;
  a->phys_port_cnt = 1;
  return 0;
}

int ibv_query_port(ibv_context* context, uint8_t number, _compat_ibv_port_attr* out) {
  return query_port(context, number, reinterpret_cast<ibv_port_attr*>(out),
                    offsetof(ibv_port_attr, flags));
}

int ibv_query_pkey(ibv_context* context, uint8_t /*port*/, int index, __be16* key) {
  const std::vector<uint16_t> keys = describe(context).pkeys;
  if (static_cast<size_t>(index) >= keys.size()) {
    errno = EINVAL;
    return -1;
  }
  *key = htobe16(keys[index]);
  return 0;
}

int ibv_query_gid(ibv_context* context, uint8_t /*port*/, int index, ibv_gid* gid) {
  const Port port = describe(context);
  const ibv_gid_entry* entry = port.gid_at(index);
  *gid = entry != nullptr ? entry->gid : ibv_gid{};
  return index >= 0 && index < kGidTable ? 0 : -1;
}

int _ibv_query_gid_ex(ibv_context* context, uint32_t /*port*/, uint32_t index, ibv_gid_entry* out,
                      uint32_t /*flags*/, size_t /*size*/) {
  const std::vector<ibv_gid_entry> table = gid_table(context);
  const auto found = std::ranges::find(table, index, &ibv_gid_entry::gid_index);
  if (found == table.end()) return index < kGidTable ? ENODATA : EINVAL;
  *out = *found;
  return 0;
}

ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* out, size_t room,
                             uint32_t /*flags*/, size_t /*size*/) {
  const std::vector<ibv_gid_entry> table = gid_table(context);
  return table.size() > room ? -EINVAL : std::ranges::copy(table, out).out - out;
}

// Not modelled. The real library would crash on the model's objects.
int ibv_get_async_event(ibv_context*, ibv_async_event*) {
  errno = ENOTSUP;
  return -1;
}
