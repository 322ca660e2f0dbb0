// The C++ face of verbs.h, which describes each call. It needs C++17.
//
//   auto mesh = rdma_rendezvous::verbs::connect_all(job, pd);
//   ibv_post_send(mesh.qp(peer), ...);
#pragma once

#include <rdma_rendezvous/verbs.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <optional>
#include <rdma_rendezvous/rendezvous.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rdma_rendezvous {
inline namespace v1_2 {
namespace verbs {

// The ranks to connect to: a list such as {1, 2}, which may be empty, or Peers::all().
class Peers {
 public:
  Peers() = default;
  Peers(std::initializer_list<Rank> ranks) : ranks_(ranks) {}
  Peers(std::vector<Rank> ranks) : ranks_(std::move(ranks)) {}

  // Every rank but this one.
  static Peers all() {
    Peers peers;
    peers.all_ = true;
    return peers;
  }

  bool is_all() const { return all_; }
  const std::vector<Rank>& listed() const { return ranks_; }

 private:
  std::vector<Rank> ranks_;
  bool all_ = false;
};

// See rdzv_verbs_options. What is left as it is here takes the default.
struct Options {
  std::string device{};
  std::string gid_subnet{};
  int gid_index = -1;
  int mtu = -1;
  int read_depth = -1;
  int ack_timeout = -1;
  int retry_count = -1;
  int rnr_retry = -1;
  int rnr_timer = -1;
  int service_level = -1;
  int traffic_class = -1;
  int hop_limit = -1;
  int pkey_index = -1;
  int access = -1;
  Peers peers = Peers::all();
  void* buffer = nullptr;
  size_t buffer_size = 0;
  std::vector<ibv_mr*> regions{};
  std::vector<uint64_t> region_addresses{};
  ibv_cq* send_cq = nullptr;
  ibv_cq* recv_cq = nullptr;
  ibv_srq* srq = nullptr;
  int send_depth = -1;
  int recv_depth = -1;
  int max_sge = -1;
  int max_inline = -1;
  uint32_t pkey = 0;
  std::chrono::milliseconds answer_timeout{};
  uint32_t rails = 1;
  uint32_t queue_pairs = 1;
  uint64_t send_ops = 0;
  bool prove = false;
  bool channel = false;
  std::string gpu{};
  int dmabuf_fd = -1;  // any other implies RDZV_VERBS_DMABUF
  uint64_t dmabuf_offset = 0;
  std::optional<bool> relaxed_ordering{};
  bool probe = true;

  // It points into this object.
  rdzv_verbs_options to_c() const {
    static constexpr Rank kNotNull = 0;  // an empty vector's data() may be NULL, which means all
    rdzv_verbs_options c = RDZV_VERBS_OPTIONS_INIT;
    c.device = device.c_str();
    c.gid_subnet = gid_subnet.c_str();
    c.gid_index = gid_index;
    c.mtu = mtu;
    c.read_depth = read_depth;
    c.ack_timeout = ack_timeout;
    c.retry_count = retry_count;
    c.rnr_retry = rnr_retry;
    c.rnr_timer = rnr_timer;
    c.service_level = service_level;
    c.traffic_class = traffic_class;
    c.hop_limit = hop_limit;
    c.pkey_index = pkey_index;
    c.access = access;
    if (!peers.is_all()) {
      c.peers = peers.listed().empty() ? &kNotNull : peers.listed().data();
      c.peer_count = peers.listed().size();
    }
    c.buffer = buffer;
    c.buffer_size = buffer_size;
    c.regions = regions.data();
    c.region_count = regions.size();
    c.region_addresses = region_addresses.data();
    c.region_address_count = region_addresses.size();
    c.send_cq = send_cq;
    c.recv_cq = recv_cq;
    c.srq = srq;
    c.send_depth = send_depth;
    c.recv_depth = recv_depth;
    c.max_sge = max_sge;
    c.max_inline = max_inline;
    c.pkey = pkey;
    c.answer_timeout_ms =
        static_cast<uint32_t>(std::clamp<int64_t>(answer_timeout.count(), 0, UINT32_MAX));
    c.rails = rails;
    c.queue_pairs = queue_pairs;
    c.send_ops = send_ops;
    c.flags = (prove ? RDZV_VERBS_PROVE : 0) | (channel ? RDZV_VERBS_CHANNEL : 0) |
              (probe ? 0 : RDZV_VERBS_NO_PROBE);
    if (relaxed_ordering) {
      c.flags |= *relaxed_ordering ? RDZV_VERBS_RELAXED_ORDERING : RDZV_VERBS_STRICT_ORDERING;
    }
    c.gpu = gpu.empty() ? nullptr : gpu.c_str();
    if (dmabuf_fd >= 0) {
      c.flags |= RDZV_VERBS_DMABUF;
      c.dmabuf_fd = dmabuf_fd;
    }
    c.dmabuf_offset = dmabuf_offset;
    return c;
  }
};

// Job::exchange and Job::exchange_each carry it as JSON, and a std::vector of them too.
struct Endpoint : rdzv_verbs_endpoint {
  Endpoint() : rdzv_verbs_endpoint(RDZV_VERBS_ENDPOINT_INIT) {}

  // Copies one that the library owns, whose size is that of the library's release.
  static Endpoint copy_of(const rdzv_verbs_endpoint& theirs) {
    Endpoint copy;
    const size_t size = std::min(copy.struct_size, theirs.struct_size);
    std::memcpy(static_cast<rdzv_verbs_endpoint*>(&copy), &theirs, size);
    copy.struct_size = sizeof(rdzv_verbs_endpoint);
    return copy;
  }

  // Throws if the endpoint shows no such region.
  rdzv_verbs_region region(size_t index = 0) const {
    if (index < region_count && index < RDZV_VERBS_MAX_REGIONS) return regions[index];
    throw Error(
        RDZV_INVALID_ARGUMENT,
        "the endpoint has no region " + std::to_string(index) + ": its rank showed " +
            std::to_string(region_count) +
            ". A rank shows memory with the options buffer and regions, or with add_region");
  }

  void add_region(const ibv_mr& memory) {
    add_region(memory, reinterpret_cast<uintptr_t>(memory.addr));
  }

  // For memory that peers do not reach at its `addr`. See rdzv_verbs_options.region_addresses.
  void add_region(const ibv_mr& memory, uint64_t address) {
    if (region_count >= RDZV_VERBS_MAX_REGIONS) {
      throw Error(RDZV_INVALID_ARGUMENT, "an endpoint holds at most " +
                                             std::to_string(RDZV_VERBS_MAX_REGIONS) + " regions");
    }
    regions[region_count++] = {address, memory.length, memory.rkey};
  }

  std::string to_json() const {
    char* json = nullptr;
    detail::call(rdzv_verbs_endpoint_to_json, this, &json);
    return std::unique_ptr<char, void (*)(void*)>(json, std::free).get();
  }

  static Endpoint from_json(std::string_view json) {
    Endpoint endpoint;
    detail::call(rdzv_verbs_endpoint_from_json, json.data(), json.size(), &endpoint);
    return endpoint;
  }
};

namespace endpoint_detail {

inline std::vector<const rdzv_verbs_endpoint*> to_c(const std::vector<Endpoint>& endpoints) {
  std::vector<const rdzv_verbs_endpoint*> pointers;
  pointers.reserve(endpoints.size());
  for (const Endpoint& endpoint : endpoints) pointers.push_back(&endpoint);
  return pointers;
}

}  // namespace endpoint_detail

// Throws, naming the odd ones out, unless all can reach each other. See rdzv_verbs_compare.
inline void compare(const std::vector<Endpoint>& by_rank) {
  detail::call(rdzv_verbs_compare, endpoint_detail::to_c(by_rank).data(), by_rank.size());
}

// See rdzv_verbs_port.
struct Port {
  std::string device;
  std::string state;
  std::string gid;
  std::string problem;
  unsigned port = 0;
  unsigned mtu = 0;
  rdzv_verbs_link link = RDZV_VERBS_INFINIBAND;
  std::string link_name;
  unsigned gid_index = 0;
  unsigned rate_mbps = 0;
};

// See rdzv_verbs_list_ports.
inline std::vector<Port> list_ports(const Options& options = {}) {
  const rdzv_verbs_options c = options.to_c();
  rdzv_verbs_ports* list = nullptr;
  detail::call(rdzv_verbs_list_ports, &c, &list);
  const std::unique_ptr<rdzv_verbs_ports, void (*)(rdzv_verbs_ports*)> owner(list,
                                                                             rdzv_verbs_ports_free);
  std::vector<Port> ports;
  while (const rdzv_verbs_port* port = rdzv_verbs_ports_at(list, ports.size())) {
    ports.push_back({port->device, port->state, port->gid, port->problem, port->port, port->mtu,
                     port->link, rdzv_verbs_link_name(port->link), port->gid_index,
                     port->rate_mbps});
  }
  return ports;
}

// An open device and a protection domain. In a job, get one from `choose`.
class Device {
 public:
  explicit Device(const Options& options = {}) { open(nullptr, options); }
  // Honours the position on the host and the network file's "ibdev".
  explicit Device(const Job& job, const Options& options = {}) { open(job.get(), options); }

  const rdzv_verbs_rail& rail() const { return *rdzv_verbs_device_rail(device_.get()); }
  ibv_pd* pd() const { return rdzv_verbs_device_pd(device_.get()); }
  ibv_context* context() const { return pd()->context; }

 private:
  friend std::vector<Device> choose_rails(Job& job, const Options& options);

  // With only the pointer, it would be what Device({}) calls.
  Device(rdzv_verbs_device* owned, void (*close)(rdzv_verbs_device*)) : device_(owned, close) {}

  void open(const rdzv_job* job, const Options& options) {
    const rdzv_verbs_options c = options.to_c();
    rdzv_verbs_device* device = nullptr;
    detail::call(rdzv_verbs_open, job, &c, &device);
    device_.reset(device);
  }

  std::unique_ptr<rdzv_verbs_device, void (*)(rdzv_verbs_device*)> device_{nullptr,
                                                                           rdzv_verbs_close};
};

// See rdzv_verbs_choose. Every rank calls it, and gets a device for each of the options' rails.
inline std::vector<Device> choose_rails(Job& job, const Options& options = {}) {
  const rdzv_verbs_options c = options.to_c();
  std::vector<rdzv_verbs_device*> opened(
      std::clamp<size_t>(options.rails, 1, RDZV_VERBS_MAX_RAILS));
  std::vector<Device> devices;
  devices.reserve(opened.size());
  detail::call(rdzv_verbs_choose, job.get(), &c, opened.data());
  for (rdzv_verbs_device* device : opened) devices.push_back({device, rdzv_verbs_close});
  return devices;
}

// The same for one rail.
inline Device choose(Job& job, const Options& options = {}) {
  if (options.rails > 1) {
    throw Error(RDZV_INVALID_ARGUMENT, "choose gives one device. For several, use choose_rails");
  }
  return std::move(choose_rails(job, options).front());
}

namespace verbs_detail {

// Destroys an object of libibverbs, but not in a forked child, since that would take it from the
// parent. The tag keeps the linker from mixing these types with those of headers that lack it.
template <class T>
class [[gnu::abi_tag("owner")]] Destroy {
 public:
  using Function = int (*)(T*);
  Destroy(Function function) : function_(function) {}
  operator Function() const { return function_; }
  void operator()(T* object) const {
    if (getpid() == owner_) function_(object);
  }

 private:
  Function function_;
  pid_t owner_ = getpid();
};

}  // namespace verbs_detail

// Like an AddressHandle, it frees nothing in a forked child.
using Memory = std::unique_ptr<ibv_mr, verbs_detail::Destroy<ibv_mr>>;

// See rdzv_verbs_register.
inline Memory register_memory(ibv_pd* pd, void* address, size_t size, const Options& options = {}) {
  const rdzv_verbs_options c = options.to_c();
  ibv_mr* region = nullptr;
  detail::call(rdzv_verbs_register, pd, address, size, &c, &region);
  return {region, ibv_dereg_mr};
}

// See rdzv_verbs_describe.
inline Endpoint describe(const Job& job, ibv_qp* qp, const Options& options = {}) {
  const rdzv_verbs_options c = options.to_c();
  Endpoint endpoint;
  detail::call(rdzv_verbs_describe, job.get(), qp, &c, &endpoint);
  return endpoint;
}

// Without a job.
inline Endpoint describe(ibv_qp* qp, const Options& options = {}) {
  const rdzv_verbs_options c = options.to_c();
  Endpoint endpoint;
  detail::call(rdzv_verbs_describe, nullptr, qp, &c, &endpoint);
  return endpoint;
}

// See rdzv_verbs_connect.
inline void connect(ibv_qp* qp, const Endpoint& local, const Endpoint& remote,
                    const Options& options = {}) {
  const rdzv_verbs_options c = options.to_c();
  detail::call(rdzv_verbs_connect, qp, &local, &remote, &c);
}

// See rdzv_verbs_connect_peer. Every rank calls it, and gets its peer's endpoint. With a `qp` of
// nullptr, that is an empty one.
inline Endpoint connect_peer(Job& job, ibv_qp* qp, Rank peer, const Options& options = {}) {
  const rdzv_verbs_options c = options.to_c();
  Endpoint remote;
  detail::call(rdzv_verbs_connect_peer, job.get(), qp, peer, &c, &remote);
  return remote;
}

// For a queue pair of type UD. See rdzv_verbs_activate.
inline void activate(ibv_qp* qp, const Endpoint& local, const Options& options = {}) {
  const rdzv_verbs_options c = options.to_c();
  detail::call(rdzv_verbs_activate, qp, &local, &c);
}

using AddressHandle = std::unique_ptr<ibv_ah, verbs_detail::Destroy<ibv_ah>>;

// See rdzv_verbs_create_ah.
inline AddressHandle create_ah(ibv_pd* pd, const Endpoint& local, const Endpoint& remote,
                               const Options& options = {}) {
  const rdzv_verbs_options c = options.to_c();
  ibv_ah* handle = nullptr;
  detail::call(rdzv_verbs_create_ah, pd, &local, &remote, &c, &handle);
  return {handle, ibv_destroy_ah};
}

// The regions that the peers showed in one call of Mesh::share.
class Shared {
 public:
  explicit Shared(rdzv_verbs_shared* owned) : shared_(owned, rdzv_verbs_shared_free) {}

  std::vector<rdzv_verbs_region> regions(Rank peer, size_t rail = 0) const {
    size_t count = 0;
    const rdzv_verbs_region* first = rdzv_verbs_shared_regions(shared_.get(), peer, rail, &count);
    return {first, first + count};
  }

 private:
  std::unique_ptr<rdzv_verbs_shared, void (*)(rdzv_verbs_shared*)> shared_;
};

// Connected queue pairs for each peer. Call Job::barrier before destroying it.
class Mesh {
 public:
  explicit Mesh(rdzv_verbs_mesh* owned) : mesh_(owned, rdzv_verbs_mesh_free) {}

  std::vector<Rank> peers() const {
    size_t count = 0;
    const Rank* first = rdzv_verbs_mesh_peers(get(), &count);
    return {first, first + count};
  }

  size_t qp_count(Rank peer) const { return rdzv_verbs_mesh_qp_count(get(), peer); }

  // Queue pair `index` is on rail `index % rail_count()`. These two throw if there is no such one.
  ibv_qp* qp(Rank peer, size_t index = 0) const {
    return of_peer(rdzv_verbs_mesh_qp_at(get(), peer, index), peer, index);
  }
  Endpoint remote(Rank peer, size_t index = 0) const {
    return Endpoint::copy_of(*of_peer(rdzv_verbs_mesh_remote_at(get(), peer, index), peer, index));
  }

  size_t rail_count() const {
    size_t count = 0;
    while (rdzv_verbs_mesh_rail(get(), count) != nullptr) count++;
    return count;
  }
  const rdzv_verbs_rail& rail(size_t index) const {
    if (const rdzv_verbs_rail* found = rdzv_verbs_mesh_rail(get(), index)) return *found;
    throw Error(RDZV_INVALID_ARGUMENT, "the mesh has no rail " + std::to_string(index) +
                                           ": it has " + std::to_string(rail_count()));
  }

  // See rdzv_verbs_share. Every rank calls it.
  Shared share(Job& job, const std::vector<ibv_mr*>& regions,
               const std::vector<uint64_t>& addresses = {}) const {
    rdzv_verbs_shared* shared = nullptr;
    detail::call(rdzv_verbs_share, job.get(), get(), regions.data(), regions.size(),
                 addresses.data(), addresses.size(), &shared);
    return Shared(shared);
  }

  // See rdzv_verbs_reconnect. That peer calls it too, and no other rank.
  void reconnect(Job& job, Rank peer) {
    detail::call(rdzv_verbs_reconnect, job.get(), get(), peer);
  }

  // These three are those of rail 0.
  ibv_pd* pd() const { return rdzv_verbs_mesh_pd(get()); }
  ibv_cq* cq() const { return rdzv_verbs_mesh_cq(get()); }
  ibv_mr* mr() const { return rdzv_verbs_mesh_mr(get()); }
  rdzv_verbs_mesh* get() const { return mesh_.get(); }

 private:
  template <class T>
  T* of_peer(T* found, Rank peer, size_t index) const {
    if (found != nullptr) return found;
    const std::string name = "rank " + std::to_string(peer);
    if (qp_count(peer) == 0) throw Error(RDZV_INVALID_RANK, name + " is not a peer of this mesh");
    throw Error(RDZV_INVALID_ARGUMENT, "the mesh has no queue pair " + std::to_string(index) +
                                           " to " + name + ": it has " +
                                           std::to_string(qp_count(peer)));
  }

  std::unique_ptr<rdzv_verbs_mesh, void (*)(rdzv_verbs_mesh*)> mesh_;
};

// See rdzv_verbs_connect_all.
inline Mesh connect_all(Job& job, ibv_pd* pd, const Options& options = {}) {
  const rdzv_verbs_options c = options.to_c();
  rdzv_verbs_mesh* mesh = nullptr;
  detail::call(rdzv_verbs_connect_all, job.get(), pd, &c, &mesh);
  return Mesh(mesh);
}

// On a device of the mesh's own.
inline Mesh connect_all(Job& job, const Options& options = {}) {
  return connect_all(job, nullptr, options);
}

// See rdzv_verbs_decline.
inline void decline(Job& job, const std::string& reason) {
  detail::call(rdzv_verbs_decline, job.get(), reason.c_str());
}

}  // namespace verbs
}  // namespace v1_2

template <>
struct Codec<verbs::Endpoint> {
  static constexpr rdzv_kind kind = RDZV_JSON;
  static std::string encode(const verbs::Endpoint& value) { return value.to_json(); }
  static verbs::Endpoint decode(std::string_view payload) {
    return verbs::Endpoint::from_json(payload);
  }
};

template <>
struct Codec<std::vector<verbs::Endpoint>> {
  static constexpr rdzv_kind kind = RDZV_JSON;

  static std::string encode(const std::vector<verbs::Endpoint>& values) {
    char* json = nullptr;
    detail::call(rdzv_verbs_endpoints_to_json, verbs::endpoint_detail::to_c(values).data(),
                 values.size(), &json);
    return std::unique_ptr<char, void (*)(void*)>(json, std::free).get();
  }

  static std::vector<verbs::Endpoint> decode(std::string_view payload) {
    rdzv_verbs_endpoints* list = nullptr;
    detail::call(rdzv_verbs_endpoints_from_json, payload.data(), payload.size(), &list);
    const std::unique_ptr<rdzv_verbs_endpoints, void (*)(rdzv_verbs_endpoints*)> owner(
        list, rdzv_verbs_endpoints_free);
    std::vector<verbs::Endpoint> values;
    while (const rdzv_verbs_endpoint* next = rdzv_verbs_endpoints_at(list, values.size())) {
      values.push_back(verbs::Endpoint::copy_of(*next));
    }
    return values;
  }
};

}  // namespace rdma_rendezvous
