#include "client/verbs/device.hpp"

#include <endian.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "client/verbs/surroundings.hpp"
#include "client/verbs/threads.hpp"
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
void check_registration(uint64_t address, size_t size, const Tuning& tuning) {
  const auto require = [](bool valid, const char* message) {
    if (!valid) throw Error(RDZV_INVALID_ARGUMENT, message);
  };
  require(size != 0, "cannot register 0 bytes: a region needs at least one");
  require(
      (tuning.access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) == 0 ||
          (tuning.access & IBV_ACCESS_LOCAL_WRITE) != 0,
      "the option access lets peers write to the memory, so it needs IBV_ACCESS_LOCAL_WRITE too");
  const uint64_t page = getpagesize();
  const uint64_t start = tuning.dmabuf ? tuning.dmabuf->offset : address;
  require(!tuning.zero_based() || start % page == 0,
          "memory with IBV_ACCESS_ZERO_BASED must start on a page boundary");
  require(tuning.zero_based() || start % page == address % page,
          "buffer and dmabuf_offset must be at the same place within a page");
}

[[noreturn]] void fail_to_register(int error, size_t size, bool dmabuf, ibv_context* context) {
  const std::string what =
      fmt::format("register {}{}", format_size(size), dmabuf ? " of a dma-buf" : "");
  const char* advice = nullptr;
  if (dmabuf && (error == EOPNOTSUPP || error == EPROTONOSUPPORT)) {
    advice = "That needs Linux 5.12 or later, and an adapter whose driver has dma-buf";
  } else if (dmabuf && (error == EBADF || error == EINVAL)) {
    advice = "Is dmabuf_fd a dma-buf, and are dmabuf_offset and buffer_size within it?";
  } else if (!dmabuf && error == EFAULT) {
    advice =
        "The kernel cannot pin that address. If it is a GPU's memory, export it as a dma-buf and "
        "give the option dmabuf_fd, or load a peer-memory module such as nvidia-peermem. Otherwise "
        "it is not all mapped, or not writable";
  }
  if (advice == nullptr) fail_to_allocate(error, what, context);
  throw Error(RDZV_VERBS,
              fmt::format("cannot {} on {}: {}. {}", what, ibv_get_device_name(context->device),
                          errno_text(error), advice));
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
std::vector<uint16_t> read_pkeys(ibv_context* context, uint8_t port, const PartitionSpec& spec) {
  std::vector<uint16_t> pkeys;
  for (__be16 key = 0; ibv_query_pkey(context, port, static_cast<int>(pkeys.size()), &key) == 0;) {
    pkeys.push_back(be16toh(key));
    if (settles(spec, pkeys.size() - 1, pkeys.back())) break;
  }
  return pkeys;
}

std::vector<Port> query_ports(const std::shared_ptr<ibv_context>& open, const PartitionSpec& spec) {
  ibv_context* const context = open.get();
  const ibv_device_attr device = query_device(context);
  std::vector<Port> ports;
  size_t table_size = 0;
  for (unsigned number = 1; number <= device.phys_port_cnt; number++) {
    ibv_port_attr attributes{};
    require_answer(ibv_query_port(context, number, &attributes), "ibv_query_port", context);
    table_size += attributes.gid_tbl_len;
    Port& port = ports.emplace_back();
    port.device = ibv_get_device_name(context->device);
    port.context = open;
    port.number = number;
    port.state = attributes.state;
    port.ethernet = attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
    port.needs_grh = (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0;
    port.lid = attributes.lid;
    port.sm_lid = attributes.sm_lid;
    if (port.state == IBV_PORT_ACTIVE) port.pkeys = read_pkeys(context, number, spec);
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

// Devices are slow to answer, so all are asked at once. One that is broken must not hide the
// others.
std::vector<Port> query_all(const std::vector<std::string>& devices,
                            const std::function<std::vector<Port>(size_t)>& query) {
  std::vector<std::vector<Port>> by_device(devices.size());
  in_parallel(devices.size(), [&](size_t index) {
    try {
      by_device[index] = query(index);
    } catch (const Error& error) {
      by_device[index] = {{.device = devices[index], .fault = error.message}};
    }
  });
  std::vector<Port> ports;
  for (std::vector<Port>& some : by_device) std::ranges::move(some, std::back_inserter(ports));
  mark_foreign_gids(ports);
  locate(ports);
  return ports;
}

std::vector<Port> query_ports(const DeviceList& list, const PortSpec& spec) {
  std::vector<std::string> names;
  for (ibv_device* device : list.devices()) names.emplace_back(ibv_get_device_name(device));
  return query_all(names, [&](size_t index) -> std::vector<Port> {
    const bool wanted = spec.devices.empty() ||
                        std::ranges::count(spec.devices, names[index], &DeviceName::device) != 0;
    if (!wanted) return {{.device = names[index]}};  // slow to open, and only its name is needed
    return query_ports(open_context(list.devices()[index]), spec.partition);
  });
}

Device with_domain(std::shared_ptr<ibv_context> context) {
  Device device{std::move(context)};
  device.pd.reset(ibv_alloc_pd(device.context.get()));
  if (device.pd) return device;
  const int error = errno;
  fail_to_allocate(error, "allocate a protection domain", device.context.get());
}

}  // namespace

std::vector<Port> all_ports(const PortSpec& spec) { return query_ports(DeviceList(), spec); }

std::vector<Port> required_ports(const PortSpec& spec) {
  const DeviceList list;
  if (list.devices().empty()) throw Error(RDZV_VERBS, list.why_empty());
  return query_ports(list, spec);
}

std::vector<Port> ports_of(ibv_context* context, const PartitionSpec& spec) {
  const std::shared_ptr<ibv_context> borrowed(context, [](ibv_context*) {});
  return query_all({ibv_get_device_name(context->device)},
                   [&](size_t) { return query_ports(borrowed, spec); });
}

std::vector<Port> queried_again(const std::vector<Port>& ports, const PartitionSpec& spec) {
  std::vector<std::string> names;
  std::vector<const Port*> firsts;
  for (const Port& port : ports) {
    if (!names.empty() && names.back() == port.device) continue;
    names.push_back(port.device);
    firsts.push_back(&port);
  }
  return query_all(names, [&](size_t index) {
    const Port& port = *firsts[index];
    return port.context ? query_ports(port.context, spec) : std::vector{port};
  });
}

uint32_t find_gid_index(ibv_context* context, const Endpoint& endpoint) {
  const auto is_wanted = [&](const Gid& gid) {
    return gid.link == endpoint.link && gid.address == gid_of(endpoint);
  };
  ibv_gid_entry entry{};
  if (endpoint.link == RDZV_VERBS_INFINIBAND ||
      (ibv_query_gid_ex(context, endpoint.port, endpoint.gid_index, &entry, 0) == 0 &&
       is_wanted(to_gid(entry)))) {
    return endpoint.gid_index;
  }
  for (const Port& port : ports_of(context, {})) {
    const auto gid = std::ranges::find_if(port.gids, is_wanted);
    if (port.number == endpoint.port && gid != port.gids.end()) return gid->index;
  }
  return endpoint.gid_index;
}

Partition find_partition(ibv_context* context, uint8_t port, const PartitionSpec& spec) {
  Partition partition = choose_partition(read_pkeys(context, port, spec), spec);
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
  return with_domain(open_context(*found));
}

Device open_device(const Port& port) { return with_domain(port.context); }

ibv_device_attr query_device(ibv_context* context) {
  ibv_device_attr device{};
  require_answer(ibv_query_device(context, &device), "ibv_query_device", context);
  return device;
}

Owned<ibv_mr> register_memory(ibv_pd* pd, void* address, size_t size, const Tuning& tuning) {
  const std::optional<Dmabuf>& dmabuf = tuning.dmabuf;
  const uint64_t start =
      dmabuf && address == nullptr ? dmabuf->offset : reinterpret_cast<uintptr_t>(address);
  check_registration(start, size, tuning);
  // Some drivers accept IBV_ACCESS_ZERO_BASED and ignore it. An iova of 0 means the same to all.
  const uint64_t iova = tuning.zero_based() ? 0 : start;
  const unsigned access = (tuning.access & ~unsigned{IBV_ACCESS_ZERO_BASED}) |
                          (tuning.relaxed_ordering ? unsigned{IBV_ACCESS_RELAXED_ORDERING} : 0);
  Owned<ibv_mr> region(dmabuf ? ibv_reg_dmabuf_mr(pd, dmabuf->offset, size, iova, dmabuf->fd,
                                                  static_cast<int>(access))
                              : ibv_reg_mr_iova2(pd, address, size, iova, access));
  if (!region) fail_to_register(errno, size, dmabuf.has_value(), pd->context);
  // libibverbs leaves the offset there, where programs look for the address.
  if (dmabuf) region->addr = reinterpret_cast<void*>(iova);  // NOLINT(performance-no-int-to-ptr)
  return region;
}

Owned<ibv_cq> create_cq(ibv_context* context, uint64_t entries, ibv_comp_channel* channel) {
  const ibv_device_attr device = query_device(context);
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
