/* The binary interface of librdma-rendezvous-verbs.so.1. See promise.h. */
#include <rdma_rendezvous/verbs.h>
#include <rdma_rendezvous/verbs_peers.h>

#include "promise.h"

ENUM(rdzv_verbs_link);
VALUE(RDZV_VERBS_INFINIBAND, 0);
VALUE(RDZV_VERBS_ROCE_V1, 1);
VALUE(RDZV_VERBS_ROCE_V2, 2);

VALUE(RDZV_VERBS_MAX_REGIONS, 8);
VALUE(RDZV_VERBS_NEEDS_GRH, 1U);
VALUE(RDZV_VERBS_NO_PSN, 2U);
VALUE(RDZV_VERBS_DATAGRAM, 4U);
VALUE(RDZV_VERBS_PROVE, 1U);
VALUE(RDZV_VERBS_CHANNEL, 2U);
VALUE(RDZV_VERBS_DMABUF, 4U);
VALUE(RDZV_VERBS_RELAXED_ORDERING, 8U);
VALUE(RDZV_VERBS_STRICT_ORDERING, 16U);
VALUE(RDZV_VERBS_NO_PROBE, 32U);
VALUE(RDZV_VERBS_MAX_RAILS, 64);

struct released_rdzv_verbs_options {
  size_t struct_size;
  const char* device;
  const char* gid_subnet;
  int32_t gid_index;
  int32_t mtu;
  int32_t read_depth;
  int32_t ack_timeout;
  int32_t retry_count;
  int32_t rnr_retry;
  int32_t rnr_timer;
  int32_t service_level;
  int32_t traffic_class;
  int32_t hop_limit;
  int32_t pkey_index;
  int32_t access;
  const uint32_t* peers;
  size_t peer_count;
  void* buffer;
  size_t buffer_size;
  struct ibv_mr* const* regions;
  size_t region_count;
  const uint64_t* region_addresses;
  size_t region_address_count;
  struct ibv_cq* send_cq;
  struct ibv_cq* recv_cq;
  struct ibv_srq* srq;
  int32_t send_depth;
  int32_t recv_depth;
  int32_t max_sge;
  int32_t max_inline;
  uint32_t pkey;
  uint32_t answer_timeout_ms;
  uint32_t rails;
  uint32_t queue_pairs;
  uint64_t send_ops;
  uint64_t flags;
  const char* gpu;
  int64_t dmabuf_fd;
  uint64_t dmabuf_offset;
};
MAY_GROW(rdzv_verbs_options);
MEMBER(rdzv_verbs_options, struct_size);
MEMBER(rdzv_verbs_options, device);
MEMBER(rdzv_verbs_options, gid_subnet);
MEMBER(rdzv_verbs_options, gid_index);
MEMBER(rdzv_verbs_options, mtu);
MEMBER(rdzv_verbs_options, read_depth);
MEMBER(rdzv_verbs_options, ack_timeout);
MEMBER(rdzv_verbs_options, retry_count);
MEMBER(rdzv_verbs_options, rnr_retry);
MEMBER(rdzv_verbs_options, rnr_timer);
MEMBER(rdzv_verbs_options, service_level);
MEMBER(rdzv_verbs_options, traffic_class);
MEMBER(rdzv_verbs_options, hop_limit);
MEMBER(rdzv_verbs_options, pkey_index);
MEMBER(rdzv_verbs_options, access);
MEMBER(rdzv_verbs_options, peers);
MEMBER(rdzv_verbs_options, peer_count);
MEMBER(rdzv_verbs_options, buffer);
MEMBER(rdzv_verbs_options, buffer_size);
MEMBER(rdzv_verbs_options, regions);
MEMBER(rdzv_verbs_options, region_count);
MEMBER(rdzv_verbs_options, region_addresses);
MEMBER(rdzv_verbs_options, region_address_count);
MEMBER(rdzv_verbs_options, send_cq);
MEMBER(rdzv_verbs_options, recv_cq);
MEMBER(rdzv_verbs_options, srq);
MEMBER(rdzv_verbs_options, send_depth);
MEMBER(rdzv_verbs_options, recv_depth);
MEMBER(rdzv_verbs_options, max_sge);
MEMBER(rdzv_verbs_options, max_inline);
MEMBER(rdzv_verbs_options, pkey);
MEMBER(rdzv_verbs_options, answer_timeout_ms);
MEMBER(rdzv_verbs_options, rails);
MEMBER(rdzv_verbs_options, queue_pairs);
MEMBER(rdzv_verbs_options, send_ops);
MEMBER(rdzv_verbs_options, flags);
MEMBER(rdzv_verbs_options, gpu);
MEMBER(rdzv_verbs_options, dmabuf_fd);
MEMBER(rdzv_verbs_options, dmabuf_offset);

struct released_rdzv_verbs_region {
  uint64_t address;
  uint64_t length;
  uint32_t rkey;
};
FIXED(rdzv_verbs_region);
MEMBER(rdzv_verbs_region, address);
MEMBER(rdzv_verbs_region, length);
MEMBER(rdzv_verbs_region, rkey);

struct released_rdzv_verbs_endpoint {
  size_t struct_size;
  uint32_t qp_num;
  uint32_t psn;
  rdzv_verbs_link link;
  uint32_t flags;
  uint32_t mtu;
  uint16_t lid;
  uint8_t read_depth;
  uint8_t port;
  uint8_t gid[16];
  uint32_t gid_index;
  uint32_t region_count;
  rdzv_verbs_region regions[RDZV_VERBS_MAX_REGIONS];
  char host[64];
  char device[64];
  uint32_t qkey;
  uint32_t pkey;
};
MAY_GROW(rdzv_verbs_endpoint);
MEMBER(rdzv_verbs_endpoint, struct_size);
MEMBER(rdzv_verbs_endpoint, qp_num);
MEMBER(rdzv_verbs_endpoint, psn);
MEMBER(rdzv_verbs_endpoint, link);
MEMBER(rdzv_verbs_endpoint, flags);
MEMBER(rdzv_verbs_endpoint, mtu);
MEMBER(rdzv_verbs_endpoint, lid);
MEMBER(rdzv_verbs_endpoint, read_depth);
MEMBER(rdzv_verbs_endpoint, port);
MEMBER(rdzv_verbs_endpoint, gid);
MEMBER(rdzv_verbs_endpoint, gid_index);
MEMBER(rdzv_verbs_endpoint, region_count);
MEMBER(rdzv_verbs_endpoint, regions);
MEMBER(rdzv_verbs_endpoint, host);
MEMBER(rdzv_verbs_endpoint, device);
MEMBER(rdzv_verbs_endpoint, qkey);
MEMBER(rdzv_verbs_endpoint, pkey);

struct released_rdzv_verbs_port {
  size_t struct_size;
  const char* device;
  const char* state;
  const char* gid;
  const char* problem;
  uint32_t port;
  uint32_t mtu;
  rdzv_verbs_link link;
  uint32_t reserved;
  uint32_t gid_index;
  uint32_t rate_mbps;
};
MAY_GROW(rdzv_verbs_port);
MEMBER(rdzv_verbs_port, struct_size);
MEMBER(rdzv_verbs_port, device);
MEMBER(rdzv_verbs_port, state);
MEMBER(rdzv_verbs_port, gid);
MEMBER(rdzv_verbs_port, problem);
MEMBER(rdzv_verbs_port, port);
MEMBER(rdzv_verbs_port, mtu);
MEMBER(rdzv_verbs_port, link);
MEMBER(rdzv_verbs_port, reserved);
MEMBER(rdzv_verbs_port, gid_index);
MEMBER(rdzv_verbs_port, rate_mbps);

struct released_rdzv_verbs_rail {
  size_t struct_size;
  const rdzv_verbs_endpoint* port;
  struct ibv_pd* pd;
  struct ibv_cq* cq;
  struct ibv_mr* mr;
  struct ibv_comp_channel* channel;
  const char* why;
  uint32_t send_depth;
  uint32_t recv_depth;
};
MAY_GROW(rdzv_verbs_rail);
MEMBER(rdzv_verbs_rail, struct_size);
MEMBER(rdzv_verbs_rail, port);
MEMBER(rdzv_verbs_rail, pd);
MEMBER(rdzv_verbs_rail, cq);
MEMBER(rdzv_verbs_rail, mr);
MEMBER(rdzv_verbs_rail, channel);
MEMBER(rdzv_verbs_rail, why);
MEMBER(rdzv_verbs_rail, send_depth);
MEMBER(rdzv_verbs_rail, recv_depth);

const char* rdzv_verbs_link_name(rdzv_verbs_link link);
rdzv_code rdzv_verbs_endpoint_to_json(const rdzv_verbs_endpoint* endpoint, char** json,
                                      rdzv_error** error);
rdzv_code rdzv_verbs_endpoint_from_json(const char* json, size_t size,
                                        rdzv_verbs_endpoint* endpoint, rdzv_error** error);
rdzv_code rdzv_verbs_compare(const rdzv_verbs_endpoint* const* endpoints, size_t count,
                             rdzv_error** error);
rdzv_code rdzv_verbs_list_ports(const rdzv_verbs_options* options, rdzv_verbs_ports** ports,
                                rdzv_error** error);
const rdzv_verbs_port* rdzv_verbs_ports_at(const rdzv_verbs_ports* ports, size_t index);
void rdzv_verbs_ports_free(rdzv_verbs_ports* ports);
rdzv_code rdzv_verbs_open(const rdzv_job* job, const rdzv_verbs_options* options,
                          rdzv_verbs_device** device, rdzv_error** error);
struct ibv_pd* rdzv_verbs_device_pd(const rdzv_verbs_device* device);
void rdzv_verbs_close(rdzv_verbs_device* device);
rdzv_code rdzv_verbs_register(struct ibv_pd* pd, void* address, size_t size,
                              const rdzv_verbs_options* options, struct ibv_mr** region,
                              rdzv_error** error);
rdzv_code rdzv_verbs_describe(const rdzv_job* job, struct ibv_qp* qp,
                              const rdzv_verbs_options* options, rdzv_verbs_endpoint* endpoint,
                              rdzv_error** error);
rdzv_code rdzv_verbs_connect(struct ibv_qp* qp, const rdzv_verbs_endpoint* local,
                             const rdzv_verbs_endpoint* remote, const rdzv_verbs_options* options,
                             rdzv_error** error);
rdzv_code rdzv_verbs_connect_all(rdzv_job* job, struct ibv_pd* pd,
                                 const rdzv_verbs_options* options, rdzv_verbs_mesh** mesh,
                                 rdzv_error** error);
rdzv_code rdzv_verbs_decline(rdzv_job* job, const char* reason, rdzv_error** error);
const uint32_t* rdzv_verbs_mesh_peers(const rdzv_verbs_mesh* mesh, size_t* count);
struct ibv_qp* rdzv_verbs_mesh_qp(const rdzv_verbs_mesh* mesh, uint32_t peer);
const rdzv_verbs_endpoint* rdzv_verbs_mesh_remote(const rdzv_verbs_mesh* mesh, uint32_t peer);
struct ibv_pd* rdzv_verbs_mesh_pd(const rdzv_verbs_mesh* mesh);
struct ibv_cq* rdzv_verbs_mesh_cq(const rdzv_verbs_mesh* mesh);
struct ibv_mr* rdzv_verbs_mesh_mr(const rdzv_verbs_mesh* mesh);
void rdzv_verbs_mesh_free(rdzv_verbs_mesh* mesh);

/* Since 1.1 */
rdzv_code rdzv_verbs_endpoints_to_json(const rdzv_verbs_endpoint* const* endpoints, size_t count,
                                       char** json, rdzv_error** error);
rdzv_code rdzv_verbs_endpoints_from_json(const char* json, size_t size,
                                         rdzv_verbs_endpoints** endpoints, rdzv_error** error);
const rdzv_verbs_endpoint* rdzv_verbs_endpoints_at(const rdzv_verbs_endpoints* endpoints,
                                                   size_t index);
void rdzv_verbs_endpoints_free(rdzv_verbs_endpoints* endpoints);
rdzv_code rdzv_verbs_activate(struct ibv_qp* qp, const rdzv_verbs_endpoint* local,
                              const rdzv_verbs_options* options, rdzv_error** error);
rdzv_code rdzv_verbs_create_ah(struct ibv_pd* pd, const rdzv_verbs_endpoint* local,
                               const rdzv_verbs_endpoint* remote, const rdzv_verbs_options* options,
                               struct ibv_ah** handle, rdzv_error** error);
size_t rdzv_verbs_mesh_qp_count(const rdzv_verbs_mesh* mesh, uint32_t peer);
struct ibv_qp* rdzv_verbs_mesh_qp_at(const rdzv_verbs_mesh* mesh, uint32_t peer, size_t index);
const rdzv_verbs_endpoint* rdzv_verbs_mesh_remote_at(const rdzv_verbs_mesh* mesh, uint32_t peer,
                                                     size_t index);
const rdzv_verbs_rail* rdzv_verbs_mesh_rail(const rdzv_verbs_mesh* mesh, size_t index);
rdzv_code rdzv_verbs_share(rdzv_job* job, const rdzv_verbs_mesh* mesh,
                           struct ibv_mr* const* regions, size_t region_count,
                           const uint64_t* addresses, size_t address_count,
                           rdzv_verbs_shared** shared, rdzv_error** error);
const rdzv_verbs_region* rdzv_verbs_shared_regions(const rdzv_verbs_shared* shared, uint32_t peer,
                                                   size_t rail, size_t* count);
void rdzv_verbs_shared_free(rdzv_verbs_shared* shared);
rdzv_code rdzv_verbs_listen(rdzv_store* store, const char* name, struct ibv_pd* pd,
                            const rdzv_verbs_options* options, rdzv_verbs_listener** listener,
                            rdzv_error** error);
rdzv_code rdzv_verbs_accept(rdzv_verbs_listener* listener, int64_t wait_ms, rdzv_verbs_peer** peer,
                            rdzv_error** error);
void rdzv_verbs_listener_free(rdzv_verbs_listener* listener);
rdzv_code rdzv_verbs_dial(rdzv_store* store, const char* name, struct ibv_pd* pd,
                          const rdzv_verbs_options* options, rdzv_verbs_listener* own_listener,
                          rdzv_verbs_peer** peer, rdzv_error** error);
struct ibv_qp* rdzv_verbs_peer_qp(const rdzv_verbs_peer* peer, size_t index);
const rdzv_verbs_endpoint* rdzv_verbs_peer_remote(const rdzv_verbs_peer* peer, size_t index);
const rdzv_verbs_rail* rdzv_verbs_peer_rail(const rdzv_verbs_peer* peer);
rdzv_connection* rdzv_verbs_peer_connection(const rdzv_verbs_peer* peer);
void rdzv_verbs_peer_free(rdzv_verbs_peer* peer);

/* Since 1.2 */
rdzv_code rdzv_verbs_choose(rdzv_job* job, const rdzv_verbs_options* options,
                            rdzv_verbs_device** devices, rdzv_error** error);
const rdzv_verbs_rail* rdzv_verbs_device_rail(const rdzv_verbs_device* device);
rdzv_code rdzv_verbs_connect_peer(rdzv_job* job, struct ibv_qp* qp, uint32_t peer,
                                  const rdzv_verbs_options* options, rdzv_verbs_endpoint* remote,
                                  rdzv_error** error);
rdzv_code rdzv_verbs_reconnect(rdzv_job* job, rdzv_verbs_mesh* mesh, uint32_t peer,
                               rdzv_error** error);
