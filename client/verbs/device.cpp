#include "client/verbs/device.hpp"

#include <endian.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "client/verbs/surroundings.hpp"
#include "common/text.hpp"
#include "proto/error.hpp"

namespace rdzv::verbs {
namespace {

class DeviceList {
 public:
  DeviceList() : list_(ibv_get_device_list(nullptr), ibv_free_device_list), error_(errno) {
    for (ibv_device** at = list_.get(); at != nullptr && *at != nullptr; at++) {
      devices_.push_back(*at);
    }
    std::sort(devices_.begin(), devices_.end(), [](ibv_device* a, ibv_device* b) {
      return strverscmp(ibv_get_device_name(a), ibv_get_device_name(b)) < 0;
    });
  }

  const std::vector<ibv_device*>& devices() const { return devices_; }

  std::string why_empty() const {
    std::error_code ignored;
    const std::filesystem::directory_iterator known("/sys/class/infiniband", ignored);
    if (known != std::filesystem::directory_iterator()) {
      return fmt::format(
          "no RDMA device: the kernel has {}, but libibverbs cannot use it. Install "
          "ibverbs-providers and run `modprobe ib_uverbs`; a container also needs /dev/infiniband",
          known->path().filename().string());
    }
    std::string cause;
    if (!list_)
      cause = error_ == ENOSYS ? "the kernel has no RDMA support loaded" : errno_text(error_);
    return fmt::format(
        "no RDMA device{}. Soft-RoCE makes one from any network interface: install "
        "ibverbs-providers, then as root run `modprobe rdma_rxe && rdma link add rxe0 type rxe "
        "netdev eth0`, with your interface for eth0",
        cause.empty() ? "" : " (" + cause + ")");
  }

 private:
  std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list_;
  int error_;
  std::vector<ibv_device*> devices_;
};

// Memory regions, and on most hardware the queues too, count against the memlock limit.
[[noreturn]] void fail_to_allocate(int error, const std::string& what, ibv_context* context) {
  std::string message = fmt::format("cannot {} on {}: {}", what,
                                    ibv_get_device_name(context->device), errno_text(error));
  rlimit limit{};
  if ((error == ENOMEM || error == EPERM) && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
      limit.rlim_cur != RLIM_INFINITY) {
    message += fmt::format(
        ". The memlock limit is {}; raise it with `ulimit -l unlimited`, in "
        "/etc/security/limits.conf, with LimitMEMLOCK=infinity in a systemd unit, or with "
        "`--ulimit memlock=-1` for a container",
        format_size(limit.rlim_cur));
  }
  throw Error(RDZV_VERBS, message);
}

// The kernel answers each of these with no more than EINVAL.
void check_registration(const void* address, size_t size, const Tuning& tuning) {
  const auto require = [](bool valid, const char* message) {
    if (!valid) throw Error(RDZV_INVALID_ARGUMENT, message);
  };
  require(size != 0, "cannot register 0 bytes: a region needs at least one");
  require(
      (tuning.access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) == 0 ||
          (tuning.access & IBV_ACCESS_LOCAL_WRITE) != 0,
      "the option access lets peers write to the memory, so it needs IBV_ACCESS_LOCAL_WRITE too");
  require(!tuning.zero_based() || reinterpret_cast<uintptr_t>(address) % getpagesize() == 0,
          "memory with IBV_ACCESS_ZERO_BASED must start on a page boundary");
}

void require_answer(int error, const char* question, ibv_context* context) {
  if (error == 0) return;
  throw Error(RDZV_VERBS, fmt::format("{} failed on {}: {}", question,
                                      ibv_get_device_name(context->device), errno_text(error)));
}

Gid to_gid(const ibv_gid_entry& entry) {
  Gid gid{.index = entry.gid_index};
  if (entry.gid_type == IBV_GID_TYPE_ROCE_V1) gid.link = RDZV_VERBS_ROCE_V1;
  if (entry.gid_type == IBV_GID_TYPE_ROCE_V2) gid.link = RDZV_VERBS_ROCE_V2;
  std::copy_n(entry.gid.raw, gid.address.ip.size(), gid.address.ip.begin());
  return gid;
}

// Each entry may cost a command to the firmware, and a table has up to 128.
std::vector<uint16_t> read_pkeys(ibv_context* context, uint8_t port, const PartitionWish& wish) {
  std::vector<uint16_t> pkeys;
  for (__be16 key = 0; ibv_query_pkey(context, port, static_cast<int>(pkeys.size()), &key) == 0;) {
    pkeys.push_back(be16toh(key));
    if (settles(wish, pkeys.size() - 1, pkeys.back())) break;
  }
  return pkeys;
}

std::vector<Port> query_ports(ibv_context* context, const PartitionWish& wish) {
  ibv_device_attr device{};
  require_answer(ibv_query_device(context, &device), "ibv_query_device", context);
  std::vector<Port> ports;
  size_t table_size = 0;
  for (unsigned number = 1; number <= device.phys_port_cnt; number++) {
    ibv_port_attr attributes{};
    require_answer(ibv_query_port(context, number, &attributes), "ibv_query_port", context);
    table_size += attributes.gid_tbl_len;
    Port& port = ports.emplace_back();
    port.device = ibv_get_device_name(context->device);
    port.number = number;
    port.state = attributes.state;
    port.ethernet = attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
    port.needs_grh = (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0;
    port.lid = attributes.lid;
    port.sm_lid = attributes.sm_lid;
    if (port.state == IBV_PORT_ACTIVE) port.pkeys = read_pkeys(context, number, wish);
    port.mtu = 128U << attributes.active_mtu;
    port.read_depth = std::min({device.max_qp_rd_atom, device.max_qp_init_rd_atom, UINT8_MAX});
    if (context->device->transport_type != IBV_TRANSPORT_IB) {
      port.fault = "it is neither InfiniBand nor RoCE, so its queue pairs connect in another way";
    }
  }
  if (table_size == 0) return ports;

  std::vector<ibv_gid_entry> table(table_size);
  const ssize_t count = ibv_query_gid_table(context, table.data(), table.size(), 0);
  require_answer(count < 0 ? static_cast<int>(-count) : 0, "ibv_query_gid_table", context);
  table.resize(count);
  for (const ibv_gid_entry& entry : table)
    ports.at(entry.port_num - 1).gids.push_back(to_gid(entry));
  return ports;
}

Owned<ibv_context> open_context(ibv_device* device) {
  Owned<ibv_context> context(ibv_open_device(device));
  if (context) return context;
  const std::string cause = errno_text(errno);
  throw Error(RDZV_VERBS, fmt::format("opening it failed: {}. Is /dev/infiniband/{} there, and may "
                                      "this user write to it?",
                                      cause, device->dev_name));
}

// One broken device must not hide the others.
std::vector<Port> query_ports(const DeviceList& list, const Wish& wish) {
  std::vector<Port> ports;
  for (ibv_device* device : list.devices()) {
    const std::string name = ibv_get_device_name(device);
    if (!wish.devices.empty() && std::ranges::count(wish.devices, name, &DeviceName::device) == 0) {
      ports.push_back({.device = name});  // slow to open, and only its name is needed
      continue;
    }
    try {
      for (Port& port : query_ports(open_context(device).get(), wish.partition)) {
        ports.push_back(std::move(port));
      }
    } catch (const Error& error) {
      ports.push_back({.device = name, .fault = error.message});
    }
  }
  mark_foreign_gids(ports);
  locate(ports);
  return ports;
}

}  // namespace

std::vector<Port> all_ports(const Wish& wish) { return query_ports(DeviceList(), wish); }

std::vector<Port> required_ports(const Wish& wish) {
  const DeviceList list;
  if (list.devices().empty()) throw Error(RDZV_VERBS, list.why_empty());
  return query_ports(list, wish);
}

std::vector<Port> ports_of(ibv_context* context, const PartitionWish& wish) {
  std::vector<Port> ports = query_ports(context, wish);
  mark_foreign_gids(ports);
  return ports;
}

Partition find_partition(ibv_context* context, uint8_t port, const PartitionWish& wish) {
  Partition partition = choose_partition(read_pkeys(context, port, wish), wish);
  if (partition.problem.empty()) return partition;
  throw Error(RDZV_VERBS,
              fmt::format("{}:{} cannot be used: {}", ibv_get_device_name(context->device), port,
                          partition.problem));
}

Device open_device(const std::string& name) {
  const DeviceList list;
  const auto found = std::ranges::find(list.devices(), name, ibv_get_device_name);
  if (found == list.devices().end())
    throw Error(RDZV_VERBS, "the RDMA device " + name + " has gone");
  Device device;
  device.context = open_context(*found);
  device.pd.reset(ibv_alloc_pd(device.context.get()));
  if (device.pd) return device;
  const int error = errno;
  fail_to_allocate(error, "allocate a protection domain", device.context.get());
}

Owned<ibv_mr> register_memory(ibv_pd* pd, void* address, size_t size, const Tuning& tuning) {
  check_registration(address, size, tuning);
  // Some drivers accept IBV_ACCESS_ZERO_BASED and ignore it. An iova of 0 means the same to all.
  const unsigned access = tuning.access & ~unsigned{IBV_ACCESS_ZERO_BASED};
  Owned<ibv_mr> region(tuning.zero_based() ? ibv_reg_mr_iova2(pd, address, size, 0, access)
                                           : ibv_reg_mr(pd, address, size, access));
  if (region) return region;
  const int error = errno;
  fail_to_allocate(error, "register " + format_size(size), pd->context);
}

Owned<ibv_cq> create_cq(ibv_context* context, uint64_t entries, ibv_comp_channel* channel) {
  ibv_device_attr device{};
  require_answer(ibv_query_device(context, &device), "ibv_query_device", context);
  if (entries > static_cast<uint64_t>(device.max_cqe)) {
    throw Error(RDZV_VERBS,
                fmt::format("the queue pairs need a completion queue of {} entries, but {} allows "
                            "{}. Lower send_depth and recv_depth, or pass send_cq and recv_cq",
                            entries, ibv_get_device_name(context->device), device.max_cqe));
  }
  Owned<ibv_cq> cq(ibv_create_cq(context, static_cast<int>(entries), nullptr, channel, 0));
  if (cq) return cq;
  const int error = errno;
  fail_to_allocate(error, fmt::format("create a completion queue of {} entries", entries), context);
}

Owned<ibv_comp_channel> create_channel(ibv_context* context) {
  Owned<ibv_comp_channel> channel(ibv_create_comp_channel(context));
  if (channel) return channel;
  const int error = errno;
  fail_to_allocate(error, "create a completion channel", context);
}

Owned<ibv_qp> create_qp(ibv_pd* pd, ibv_qp_init_attr attributes, uint64_t send_ops) {
  const ibv_qp_cap asked = attributes.cap;
  ibv_qp_init_attr_ex extended{.send_cq = attributes.send_cq,
                               .recv_cq = attributes.recv_cq,
                               .srq = attributes.srq,
                               .cap = asked,
                               .qp_type = attributes.qp_type,
                               .sq_sig_all = attributes.sq_sig_all,
                               .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                               .pd = pd,
                               .send_ops_flags = send_ops};
  Owned<ibv_qp> qp(send_ops == 0 ? ibv_create_qp(pd, &attributes)
                                 : ibv_create_qp_ex(pd->context, &extended));
  if (qp) return qp;
  const int error = errno;
  fail_to_allocate(
      error,
      fmt::format("create a queue pair (send_depth {}, recv_depth {}, max_sge {}, max_inline {}{})",
                  asked.max_send_wr, asked.max_recv_wr, asked.max_send_sge, asked.max_inline_data,
                  send_ops == 0 ? "" : fmt::format(", send_ops {:#x}", send_ops)),
      pd->context);
}

}  // namespace rdzv::verbs
