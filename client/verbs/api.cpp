// The C functions of verbs.h. No exception passes this file.
#include <rdma_rendezvous/verbs.h>

#include <cstring>

#include "client/verbs/compare.hpp"
#include "client/verbs/guard.hpp"
#include "client/verbs/mesh.hpp"
#include "client/verbs/own_queue_pairs.hpp"
#include "client/verbs/queue_pair.hpp"
#include "client/verbs/reconnect.hpp"
#include "client/verbs/regions.hpp"

namespace verbs = rdzv::verbs;

struct rdzv_verbs_mesh : verbs::Mesh {
  pid_t owner = getpid();
};
struct rdzv_verbs_endpoints : std::vector<verbs::Endpoint> {};
struct rdzv_verbs_shared : std::map<uint32_t, verbs::RegionsByRail> {};

struct rdzv_verbs_ports {
  struct Entry {
    std::string gid;
    std::string problem;
    rdzv_verbs_port shown;
  };
  std::vector<verbs::Port> ports;
  std::vector<Entry> entries;
};

namespace {

using verbs::guard;
using verbs::required;

const verbs::Connection* connection(const rdzv_verbs_mesh* mesh, uint32_t peer, size_t index) {
  return index < rdzv_verbs_mesh_qp_count(mesh, peer) ? &mesh->connections.at(peer)[index]
                                                      : nullptr;
}

char* duplicate(const std::string& text) {
  if (char* copy = strdup(text.c_str())) return copy;
  throw std::bad_alloc();
}

}  // namespace

const char* rdzv_verbs_link_name(rdzv_verbs_link link) { return verbs::link_name(link); }

rdzv_code rdzv_verbs_endpoint_to_json(const rdzv_verbs_endpoint* endpoint, char** json,
                                      rdzv_error** error) {
  return guard(error, [&] {
    *required(json, "json") = nullptr;
    *json = duplicate(verbs::to_json(verbs::read_endpoint(endpoint)));
  });
}

rdzv_code rdzv_verbs_endpoint_from_json(const char* json, size_t size,
                                        rdzv_verbs_endpoint* endpoint, rdzv_error** error) {
  return guard(error, [&] {
    verbs::write_endpoint(verbs::endpoint_from_json({required(json, "json"), size}), endpoint);
  });
}

rdzv_code rdzv_verbs_endpoints_to_json(const rdzv_verbs_endpoint* const* endpoints, size_t count,
                                       char** json, rdzv_error** error) {
  return guard(error, [&] {
    *required(json, "json") = nullptr;
    std::vector<verbs::Endpoint> copies(count);
    for (size_t i = 0; i < count; i++)
      copies[i] = verbs::read_endpoint(required(endpoints, "endpoints")[i]);
    *json = duplicate(verbs::to_json(copies));
  });
}

rdzv_code rdzv_verbs_endpoints_from_json(const char* json, size_t size,
                                         rdzv_verbs_endpoints** endpoints, rdzv_error** error) {
  return guard(error, [&] {
    *required(endpoints, "endpoints") = nullptr;
    *endpoints =
        new rdzv_verbs_endpoints{verbs::endpoints_from_json({required(json, "json"), size})};
  });
}

const rdzv_verbs_endpoint* rdzv_verbs_endpoints_at(const rdzv_verbs_endpoints* endpoints,
                                                   size_t index) {
  return index < endpoints->size() ? &(*endpoints)[index] : nullptr;
}

void rdzv_verbs_endpoints_free(rdzv_verbs_endpoints* endpoints) { delete endpoints; }

rdzv_code rdzv_verbs_compare(const rdzv_verbs_endpoint* const* endpoints, size_t count,
                             rdzv_error** error) {
  return guard(error, [&] {
    std::vector<verbs::Endpoint> copies(count);
    std::vector<const verbs::Endpoint*> by_rank(count);
    for (size_t rank = 0; rank < count; rank++) {
      if (required(endpoints, "endpoints")[rank] == nullptr) continue;
      copies[rank] = verbs::read_endpoint(endpoints[rank]);
      by_rank[rank] = &copies[rank];
    }
    if (auto mismatch = verbs::compare_ranks(by_rank)) throw std::move(*mismatch);
  });
}

rdzv_code rdzv_verbs_list_ports(const rdzv_verbs_options* options, rdzv_verbs_ports** ports,
                                rdzv_error** error) {
  return guard(error, [&] {
    *required(ports, "ports") = nullptr;
    verbs::PortSpec spec = verbs::read_spec(verbs::read_options(options), nullptr);
    spec.devices.clear();
    auto list = std::make_unique<rdzv_verbs_ports>();
    list->ports = verbs::all_ports(spec);
    for (verbs::Port& port : list->ports) port.context.reset();
    list->entries.reserve(list->ports.size());  // each points into itself, so none may move
    for (const verbs::Port& port : list->ports) {
      const verbs::Choice choice = verbs::choose_gid(port, spec);
      auto& entry = list->entries.emplace_back();
      if (choice.gid.address != rdzv::Address{}) entry.gid = choice.gid.address.host();
      entry.problem = choice.problem;
      entry.shown = {.struct_size = sizeof entry.shown,
                     .device = port.device.c_str(),
                     .state = verbs::state_name(port.state),
                     .gid = entry.gid.c_str(),
                     .problem = entry.problem.c_str(),
                     .port = port.number,
                     .mtu = port.mtu,
                     .link = choice.gid.link,
                     .gid_index = choice.gid.index,
                     .rate_mbps = port.rate_mbps};
    }
    *ports = list.release();
  });
}

const rdzv_verbs_port* rdzv_verbs_ports_at(const rdzv_verbs_ports* ports, size_t index) {
  return index < ports->entries.size() ? &ports->entries[index].shown : nullptr;
}

void rdzv_verbs_ports_free(rdzv_verbs_ports* ports) { delete ports; }

rdzv_code rdzv_verbs_open(const rdzv_job* job, const rdzv_verbs_options* options,
                          rdzv_verbs_device** device, rdzv_error** error) {
  return guard(error, [&] {
    *required(device, "device") = nullptr;
    *device = verbs::open_best(job, options).release();
  });
}

rdzv_code rdzv_verbs_choose(rdzv_job* job, const rdzv_verbs_options* options,
                            rdzv_verbs_device** devices, rdzv_error** error) {
  return guard(error, [&] {
    *required(devices, "devices") = nullptr;
    for (verbs::OpenDevice& device : verbs::choose_devices(required(job, "job"), options))
      *devices++ = device.release();
  });
}

ibv_pd* rdzv_verbs_device_pd(const rdzv_verbs_device* device) { return device->shown.pd; }

const rdzv_verbs_rail* rdzv_verbs_device_rail(const rdzv_verbs_device* device) {
  return &device->shown;
}

void rdzv_verbs_close(rdzv_verbs_device* device) { verbs::free_in_owner(device); }

rdzv_code rdzv_verbs_register(ibv_pd* pd, void* address, size_t size,
                              const rdzv_verbs_options* options, ibv_mr** region,
                              rdzv_error** error) {
  return guard(error, [&] {
    *required(region, "region") = nullptr;
    const verbs::Tuning tuning = verbs::read_tuning(verbs::read_options(options));
    *region = verbs::register_memory(required(pd, "pd"), address, size, tuning).release();
  });
}

rdzv_code rdzv_verbs_describe(const rdzv_job* job, ibv_qp* qp, const rdzv_verbs_options* options,
                              rdzv_verbs_endpoint* endpoint, rdzv_error** error) {
  return guard(error, [&] {
    verbs::write_endpoint(verbs::describe_own(job, *required(qp, "qp"), options), endpoint);
  });
}

rdzv_code rdzv_verbs_connect(ibv_qp* qp, const rdzv_verbs_endpoint* local,
                             const rdzv_verbs_endpoint* remote, const rdzv_verbs_options* options,
                             rdzv_error** error) {
  return guard(error, [&] {
    verbs::Endpoint ours = verbs::read_endpoint(local);
    const verbs::Tuning tuning = verbs::tuning_for(*required(qp, "qp"), ours, options);
    verbs::connect(*qp, ours, verbs::read_endpoint(remote), tuning);
  });
}

rdzv_code rdzv_verbs_connect_peer(rdzv_job* job, ibv_qp* qp, uint32_t peer,
                                  const rdzv_verbs_options* options, rdzv_verbs_endpoint* remote,
                                  rdzv_error** error) {
  return guard(error, [&] {
    const verbs::Endpoint theirs = verbs::connect_peer(required(job, "job"), qp, peer, options);
    if (remote != nullptr) verbs::write_endpoint(theirs, remote);
  });
}

rdzv_code rdzv_verbs_activate(ibv_qp* qp, const rdzv_verbs_endpoint* local,
                              const rdzv_verbs_options* options, rdzv_error** error) {
  return guard(error, [&] {
    verbs::Endpoint ours = verbs::read_endpoint(local);
    const verbs::Tuning tuning = verbs::tuning_for(*required(qp, "qp"), ours, options);
    verbs::activate(*qp, ours, tuning);
  });
}

rdzv_code rdzv_verbs_create_ah(ibv_pd* pd, const rdzv_verbs_endpoint* local,
                               const rdzv_verbs_endpoint* remote, const rdzv_verbs_options* options,
                               ibv_ah** handle, rdzv_error** error) {
  return guard(error, [&] {
    *required(handle, "handle") = nullptr;
    verbs::Endpoint ours = verbs::read_endpoint(local);
    ours.gid_index = verbs::find_gid_index(required(pd, "pd")->context, ours);
    *handle = verbs::create_ah(*pd, ours, verbs::read_endpoint(remote),
                               verbs::read_tuning(verbs::read_options(options)));
  });
}

rdzv_code rdzv_verbs_connect_all(rdzv_job* job, ibv_pd* pd, const rdzv_verbs_options* options,
                                 rdzv_verbs_mesh** mesh, rdzv_error** error) {
  return guard(error, [&] {
    *required(mesh, "mesh") = nullptr;
    *mesh = new rdzv_verbs_mesh{verbs::connect_all(required(job, "job"), pd, options)};
  });
}

rdzv_code rdzv_verbs_decline(rdzv_job* job, const char* reason, rdzv_error** error) {
  return guard(error, [&] { verbs::decline(required(job, "job"), required(reason, "reason")); });
}

rdzv_code rdzv_verbs_reconnect(rdzv_job* job, rdzv_verbs_mesh* mesh, uint32_t peer,
                               rdzv_error** error) {
  return guard(error,
               [&] { verbs::reconnect(required(job, "job"), *required(mesh, "mesh"), peer); });
}

const uint32_t* rdzv_verbs_mesh_peers(const rdzv_verbs_mesh* mesh, size_t* count) {
  if (count != nullptr) *count = mesh->peers.size();
  return mesh->peers.data();
}

size_t rdzv_verbs_mesh_qp_count(const rdzv_verbs_mesh* mesh, uint32_t peer) {
  const auto found = mesh->connections.find(peer);
  return found == mesh->connections.end() ? 0 : found->second.size();
}

ibv_qp* rdzv_verbs_mesh_qp_at(const rdzv_verbs_mesh* mesh, uint32_t peer, size_t index) {
  const auto* found = connection(mesh, peer, index);
  return found == nullptr ? nullptr : found->qp.get();
}

const rdzv_verbs_endpoint* rdzv_verbs_mesh_remote_at(const rdzv_verbs_mesh* mesh, uint32_t peer,
                                                     size_t index) {
  const auto* found = connection(mesh, peer, index);
  return found == nullptr ? nullptr : &found->remote;
}

ibv_qp* rdzv_verbs_mesh_qp(const rdzv_verbs_mesh* mesh, uint32_t peer) {
  return rdzv_verbs_mesh_qp_at(mesh, peer, 0);
}

const rdzv_verbs_endpoint* rdzv_verbs_mesh_remote(const rdzv_verbs_mesh* mesh, uint32_t peer) {
  return rdzv_verbs_mesh_remote_at(mesh, peer, 0);
}

const rdzv_verbs_rail* rdzv_verbs_mesh_rail(const rdzv_verbs_mesh* mesh, size_t index) {
  return index < mesh->rails.size() ? &mesh->rails[index]->shown() : nullptr;
}

ibv_pd* rdzv_verbs_mesh_pd(const rdzv_verbs_mesh* mesh) { return mesh->rails[0]->pd(); }

ibv_cq* rdzv_verbs_mesh_cq(const rdzv_verbs_mesh* mesh) { return mesh->rails[0]->shown().cq; }

ibv_mr* rdzv_verbs_mesh_mr(const rdzv_verbs_mesh* mesh) { return mesh->rails[0]->shown().mr; }

void rdzv_verbs_mesh_free(rdzv_verbs_mesh* mesh) { verbs::free_in_owner(mesh); }

rdzv_code rdzv_verbs_share(rdzv_job* job, const rdzv_verbs_mesh* mesh, ibv_mr* const* regions,
                           size_t region_count, const uint64_t* addresses, size_t address_count,
                           rdzv_verbs_shared** shared, rdzv_error** error) {
  return guard(error, [&] {
    *required(shared, "shared") = nullptr;
    *shared =
        new rdzv_verbs_shared{verbs::share(required(job, "job"), *required(mesh, "mesh"),
                                           {regions, region_count, addresses, address_count})};
  });
}

const rdzv_verbs_region* rdzv_verbs_shared_regions(const rdzv_verbs_shared* shared, uint32_t peer,
                                                   size_t rail, size_t* count) {
  const auto found = shared->find(peer);
  const bool shown = found != shared->end() && rail < found->second.size();
  if (count != nullptr) *count = shown ? found->second[rail].size() : 0;
  return shown ? found->second[rail].data() : nullptr;
}

void rdzv_verbs_shared_free(rdzv_verbs_shared* shared) { delete shared; }
