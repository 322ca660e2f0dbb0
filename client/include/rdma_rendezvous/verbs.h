/* From the ranks of a job to connected queue pairs. Link with rdma-rendezvous-verbs.
 *
 * rdzv_verbs_connect_all does everything in one call. An application that makes its own queue pairs
 * gets its device from rdzv_verbs_choose. Then it calls rdzv_verbs_connect_peer, or else uses
 * rdzv_verbs_describe, exchanges the endpoints, and calls rdzv_verbs_connect.
 *
 * The rules of rendezvous.h on errors, ownership and threads hold here too, except that a call may
 * run threads, which take no signals and end before it returns. `options` may always be
 * NULL. A failure of the device has the code RDZV_VERBS. Later releases add members at the end of
 * each struct that has a struct_size, so start from its _INIT macro. */
#ifndef RDMA_RENDEZVOUS_VERBS_H
#define RDMA_RENDEZVOUS_VERBS_H

#include <infiniband/verbs.h>
#include <rdma_rendezvous/rendezvous.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rdzv_verbs_ports rdzv_verbs_ports;
typedef struct rdzv_verbs_device rdzv_verbs_device;
typedef struct rdzv_verbs_mesh rdzv_verbs_mesh;
typedef struct rdzv_verbs_endpoints rdzv_verbs_endpoints;
typedef struct rdzv_verbs_shared rdzv_verbs_shared;

/* The link layer and the GID's type together: the last two are Ethernet. */
typedef enum rdzv_verbs_link {
  RDZV_VERBS_INFINIBAND = 0,
  RDZV_VERBS_ROCE_V1 = 1,
  RDZV_VERBS_ROCE_V2 = 2,
  RDZV_VERBS_LINK_MAX = 0x7fffffff /* only keeps the type wide enough for later values */
} rdzv_verbs_link;

/* "InfiniBand", "RoCE v1" or "RoCE v2". */
RDZV_API const char* rdzv_verbs_link_name(rdzv_verbs_link link);

/* Options. A number that is -1 and a pointer that is NULL take the default. From `pkey` on, 0 takes
 * the default, and a library that is too old for a member refuses any other value. */

typedef struct rdzv_verbs_options {
  size_t struct_size;

  /* Which port and address. The defaults come from the network file's "ibdev", then from
   * RDMA_RENDEZVOUS_DEVICE, _GID_INDEX and _GID_SUBNET, and are otherwise the best there is.
   * From a list of devices, a rank takes one by its local rank. */
  const char* device;     /* "mlx5_0", "mlx5_0:2" for its port 2, or "mlx5_0,mlx5_1" */
  const char* gid_subnet; /* RoCE: only a GID within, say, "10.1.0.0/16" */
  int32_t gid_index;

  /* Upper bounds. A connection uses the smaller of its two ends' values. */
  int32_t mtu;        /* in bytes; the port's active MTU */
  int32_t read_depth; /* RDMA reads and atomics under way at once; 16 */

  /* As in ibv_modify_qp. */
  int32_t ack_timeout;   /* 4.096 us times 2 to this power, or 0 for none; 20 */
  int32_t retry_count;   /* 6 */
  int32_t rnr_retry;     /* 7, which means for ever */
  int32_t rnr_timer;     /* 12, which means 0.64 ms */
  int32_t service_level; /* RDMA_RENDEZVOUS_SERVICE_LEVEL, or 0 */
  int32_t traffic_class; /* RDMA_RENDEZVOUS_TRAFFIC_CLASS, or 0 */
  int32_t hop_limit;     /* 255 */
  int32_t pkey_index;    /* that of `pkey` */
  int32_t access;        /* IBV_ACCESS_ flags; local write, remote write and remote read */

  /* From here to max_inline, for the calls that make queue pairs. rdzv_verbs_choose also takes
   * `peers`, and rdzv_verbs_connect_peer takes the regions. */

  /* The ranks to connect to; all others if NULL. Two ranks are connected if either names the
   * other. A rank that names itself gets a loopback connection, and one that names a peer twice
   * gets twice the queue pairs. */
  const uint32_t* peers;
  size_t peer_count;
  /* Memory that the mesh registers, and shows to its peers as their first region. */
  void* buffer;
  size_t buffer_size;
  /* Memory that the caller has registered in the `pd` that it passes, shown after that. */
  struct ibv_mr* const* regions;
  size_t region_count;
  /* Where peers reach each of `regions`; if there are none, at its `addr`. Give the iova for memory
   * from ibv_reg_dmabuf_mr or ibv_reg_mr_iova, and 0 for zero-based memory: an ibv_mr does not
   * record these. The count is 0 or region_count. */
  const uint64_t* region_addresses;
  size_t region_address_count;
  /* The mesh makes one completion queue for whichever of the first two are NULL. */
  struct ibv_cq* send_cq;
  struct ibv_cq* recv_cq;
  struct ibv_srq* srq;
  int32_t send_depth; /* work requests for each queue pair; 64, or as many as fit the device */
  int32_t recv_depth; /* the same */
  int32_t max_sge;    /* 1 */
  int32_t max_inline; /* 0 */

  /* The partition key, such as 0x8001, whose top bit is ignored. The default is
   * RDMA_RENDEZVOUS_PKEY, or else the port's first key that makes it a full member. */
  uint32_t pkey;
  /* How long to wait for a RoCE peer's address to resolve, and for an answer to RDZV_VERBS_PROVE.
   * The default is 10 s, and 1.5 s while ports are probed. In rdzv_verbs_connect_all, half of the
   * job's timeout bounds it too. */
  uint32_t answer_timeout_ms;

  /* All ranks must agree on `rails`, `queue_pairs` and RDZV_VERBS_PROVE. */

  uint32_t rails;       /* how many ports each rank uses; 1. More need a `pd` of NULL */
  uint32_t queue_pairs; /* for each peer, on each rail; 1 */
  uint64_t send_ops;    /* IBV_QP_EX_WITH_ flags: make queue pairs for ibv_qp_to_qp_ex */
  uint64_t flags;

  /* The PCI address of this rank's GPU, such as "0000:1b:00.0". The default is the one at the
   * rank's position on its host, among those that CUDA_VISIBLE_DEVICES or a relative shows. */
  const char* gpu;
  /* With RDZV_VERBS_DMABUF, the buffer is `buffer_size` bytes of this dma-buf from this offset. */
  int64_t dmabuf_fd;
  uint64_t dmabuf_offset;
} rdzv_verbs_options;

#define RDZV_VERBS_MAX_RAILS 64

/* Flags of the options. */

/* Move a full packet over every queue pair before returning, and fail if one does not arrive. It
 * takes one more exchange. Nothing else may use the options' send_cq during the call. */
#define RDZV_VERBS_PROVE 1U
/* Give each completion queue that the mesh makes a completion channel. */
#define RDZV_VERBS_CHANNEL 2U
/* Register a dma-buf. Local and remote requests address it from `buffer`, which is usually the
 * GPU's pointer, or from dmabuf_offset if that is NULL. The region's `addr` is that address. */
#define RDZV_VERBS_DMABUF 4U
/* Register memory with IBV_ACCESS_RELAXED_ORDERING, or without it. The default is
 * RDMA_RENDEZVOUS_RELAXED_ORDERING, or else without. With it, writes may land in any order. */
#define RDZV_VERBS_RELAXED_ORDERING 8U
#define RDZV_VERBS_STRICT_ORDERING 16U
/* Take the likeliest ports without testing that they reach each other, as RDMA_RENDEZVOUS_PROBE=0
 * does. One rank's word holds for all. */
#define RDZV_VERBS_NO_PROBE 32U

#define RDZV_VERBS_OPTIONS_INIT                                                                    \
  {                                                                                                \
    sizeof(rdzv_verbs_options), NULL, NULL, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, NULL,  \
        0, NULL, 0, NULL, 0, NULL, 0, NULL, NULL, NULL, -1, -1, -1, -1, 0, 0, 0, 0, 0, 0, NULL, 0, \
        0                                                                                          \
  }

/* Endpoints */

/* Memory that a peer may access. This struct is used in arrays, so it will never change. */
typedef struct rdzv_verbs_region {
  uint64_t address;
  uint64_t length;
  uint32_t rkey;
} rdzv_verbs_region;

#define RDZV_VERBS_MAX_REGIONS 8

/* Flags of an endpoint. */
#define RDZV_VERBS_NEEDS_GRH 1U /* its InfiniBand port needs the global header */
#define RDZV_VERBS_NO_PSN 2U    /* it trades no PSN, like ibverbs-rs: both directions start at 0 */
#define RDZV_VERBS_DATAGRAM 4U  /* its queue pair is of type UD */

/* One end of a connection. Exchange it as JSON, which does not depend on the release or the host's
 * byte order. */
typedef struct rdzv_verbs_endpoint {
  size_t struct_size;
  uint32_t qp_num;
  uint32_t psn; /* of the first packet that it sends */
  rdzv_verbs_link link;
  uint32_t flags;
  uint32_t mtu; /* in bytes; 0 if it is not known */
  uint16_t lid;
  uint8_t read_depth;
  uint8_t port;
  uint8_t gid[16]; /* all 0 if it has none */
  uint32_t gid_index;
  uint32_t region_count;
  rdzv_verbs_region regions[RDZV_VERBS_MAX_REGIONS];
  char host[64]; /* these two are for messages, and may be empty */
  char device[64];
  uint32_t qkey; /* of a UD queue pair: what senders give as remote_qkey */
  uint32_t pkey; /* the partition key, with its membership bit; 0 if it is not known */
} rdzv_verbs_endpoint;

#define RDZV_VERBS_ENDPOINT_INIT                                                                   \
  {                                                                                                \
    sizeof(rdzv_verbs_endpoint), 0, 0, RDZV_VERBS_INFINIBAND, 0, 0, 0, 1, 1, {0}, 0, 0, {{0}}, "", \
        "", 0, 0                                                                                   \
  }

/* Release *json with free(). ibverbs-rs can read it. */
RDZV_API rdzv_code rdzv_verbs_endpoint_to_json(const rdzv_verbs_endpoint* endpoint, char** json,
                                               rdzv_error** error);

/* Also reads ibverbs-rs's {"num", "lid"}. Unknown keys are ignored. Errors: BAD_JSON, or
 * PEER_FAILED with the reason if this is what rdzv_verbs_decline sent. */
RDZV_API rdzv_code rdzv_verbs_endpoint_from_json(const char* json, size_t size,
                                                 rdzv_verbs_endpoint* endpoint, rdzv_error** error);

/* The same for several endpoints, as a JSON array. */
RDZV_API rdzv_code rdzv_verbs_endpoints_to_json(const rdzv_verbs_endpoint* const* endpoints,
                                                size_t count, char** json, rdzv_error** error);
RDZV_API rdzv_code rdzv_verbs_endpoints_from_json(const char* json, size_t size,
                                                  rdzv_verbs_endpoints** endpoints,
                                                  rdzv_error** error);
/* NULL past the last. */
RDZV_API const rdzv_verbs_endpoint* rdzv_verbs_endpoints_at(const rdzv_verbs_endpoints* endpoints,
                                                            size_t index);
RDZV_API void rdzv_verbs_endpoints_free(rdzv_verbs_endpoints* endpoints);

/* Fails with RDZV_MISMATCH if some of these cannot reach the others for their link layer, RoCE
 * version, address family, partition or a LID of 0. The error's ranks are the odd ones out.
 * endpoints[r] is rank r's, or NULL to leave it out. */
RDZV_API rdzv_code rdzv_verbs_compare(const rdzv_verbs_endpoint* const* endpoints, size_t count,
                                      rdzv_error** error);

/* Devices */

typedef struct rdzv_verbs_port {
  size_t struct_size;
  const char* device;
  const char* state;   /* "ACTIVE", "DOWN", "INIT" and so on */
  const char* gid;     /* the GID that would be used, or "" */
  const char* problem; /* why it cannot be used and what to do, or "" */
  uint32_t port;       /* 0 if the device cannot be opened */
  uint32_t mtu;
  rdzv_verbs_link link;
  uint32_t reserved; /* always 0 */
  uint32_t gid_index;
  uint32_t rate_mbps; /* the link's rate in Mbit/s; 0 if it is not known */
} rdzv_verbs_port;

/* Every port of this host, usable or not. A host without RDMA has none, which is no error. */
RDZV_API rdzv_code rdzv_verbs_list_ports(const rdzv_verbs_options* options,
                                         rdzv_verbs_ports** ports, rdzv_error** error);
/* NULL past the last. */
RDZV_API const rdzv_verbs_port* rdzv_verbs_ports_at(const rdzv_verbs_ports* ports, size_t index);
RDZV_API void rdzv_verbs_ports_free(rdzv_verbs_ports* ports);

/* A port in use, with what the library holds on its device. It lasts as long as the mesh, the
 * device or the peer that gave it. */
typedef struct rdzv_verbs_rail {
  size_t struct_size;
  const rdzv_verbs_endpoint* port; /* with no queue pair and no regions */
  struct ibv_pd* pd;
  struct ibv_cq* cq;                /* NULL if the options gave both */
  struct ibv_mr* mr;                /* of the options' buffer, or NULL */
  struct ibv_comp_channel* channel; /* of `cq`, with RDZV_VERBS_CHANNEL; otherwise NULL */
  const char* why;                  /* why it is this port, in words */
  uint32_t send_depth;              /* of each queue pair that the library made */
  uint32_t recv_depth;
} rdzv_verbs_rail;

/* Chooses this rank's ports as rdzv_verbs_connect_all does, opens their devices, and allocates a
 * protection domain on each. Every rank of the job calls it, and if one fails, all do. `devices`
 * has room for one device for each of the options' `rails`; close each with rdzv_verbs_close. The
 * option `peers` says which ranks must reach each other. While a device is open,
 * rdzv_verbs_describe takes its port and address. */
RDZV_API rdzv_code rdzv_verbs_choose(rdzv_job* job, const rdzv_verbs_options* options,
                                     rdzv_verbs_device** devices, rdzv_error** error);
/* The same for a process on its own: it takes the fastest port near its GPU, and cannot know
 * whether that reaches anybody. `job` supplies the position on the host and the network file's
 * "ibdev", and may be NULL. */
RDZV_API rdzv_code rdzv_verbs_open(const rdzv_job* job, const rdzv_verbs_options* options,
                                   rdzv_verbs_device** device, rdzv_error** error);
/* Its `context` member is the open device. */
RDZV_API struct ibv_pd* rdzv_verbs_device_pd(const rdzv_verbs_device* device);
/* Its port and why. It has no queues and no memory. */
RDZV_API const rdzv_verbs_rail* rdzv_verbs_device_rail(const rdzv_verbs_device* device);
/* Destroy all that uses the protection domain first. NULL is fine. */
RDZV_API void rdzv_verbs_close(rdzv_verbs_device* device);

/* ibv_reg_mr with the options' `access`, ordering and dma-buf, and an error that explains the
 * memlock limit or a GPU's pointer. Release *region with ibv_dereg_mr.
 *
 * With IBV_ACCESS_ZERO_BASED, here or for a mesh's buffer, the memory must start on a page
 * boundary, and both local and remote requests address it from 0. */
RDZV_API rdzv_code rdzv_verbs_register(struct ibv_pd* pd, void* address, size_t size,
                                       const rdzv_verbs_options* options, struct ibv_mr** region,
                                       rdzv_error** error);

/* Queue pairs that the application made, of type RC, UC or UD */

/* Chooses a port and a GID on the queue pair's device, draws a PSN, and fills in *endpoint, with no
 * regions. A queue pair in INIT keeps its port, partition and Q_Key, unless an option or a variable
 * names others. `job` supplies the network file's "ibdev", and may be NULL. */
RDZV_API rdzv_code rdzv_verbs_describe(const rdzv_job* job, struct ibv_qp* qp,
                                       const rdzv_verbs_options* options,
                                       rdzv_verbs_endpoint* endpoint, rdzv_error** error);

/* Takes an RC or UC queue pair from RESET or INIT to RTS. `local` is the description that the peer
 * was given. One in INIT keeps its access flags, unless the option `access` is set. Send nothing
 * until the peer has connected too: call rdzv_barrier.
 *
 * The options' `mtu` and `read_depth` lower what the endpoints agree on, but the peer is not told.
 * So give both ends the same `mtu` here, or give it to rdzv_verbs_describe, where one is enough.
 * Errors: INVALID_ARGUMENT, MISMATCH, VERBS. */
RDZV_API rdzv_code rdzv_verbs_connect(struct ibv_qp* qp, const rdzv_verbs_endpoint* local,
                                      const rdzv_verbs_endpoint* remote,
                                      const rdzv_verbs_options* options, rdzv_error** error);

/* Describes an RC or UC queue pair, swaps endpoints with rank `peer`, connects, and returns once
 * every rank has done so. Every rank of the job calls it, and `peer` must name this rank in turn; a
 * rank that has no peer passes a `qp` of NULL. The endpoint shows the options' `regions`. `remote`
 * may be NULL. It probes and fails as rdzv_verbs_connect_all does, and refuses the options `peers`,
 * `buffer`, `rails`, `queue_pairs` and RDZV_VERBS_PROVE. */
RDZV_API rdzv_code rdzv_verbs_connect_peer(rdzv_job* job, struct ibv_qp* qp, uint32_t peer,
                                           const rdzv_verbs_options* options,
                                           rdzv_verbs_endpoint* remote, rdzv_error** error);

/* Takes a UD queue pair from RESET or INIT to RTS, with the Q_Key in `local`. rdzv_verbs_describe
 * draws that at random; to use another, change it before the endpoint is exchanged. */
RDZV_API rdzv_code rdzv_verbs_activate(struct ibv_qp* qp, const rdzv_verbs_endpoint* local,
                                       const rdzv_verbs_options* options, rdzv_error** error);

/* The address handle for datagrams from `local` to `remote`. Release it with ibv_destroy_ah. */
RDZV_API rdzv_code rdzv_verbs_create_ah(struct ibv_pd* pd, const rdzv_verbs_endpoint* local,
                                        const rdzv_verbs_endpoint* remote,
                                        const rdzv_verbs_options* options, struct ibv_ah** handle,
                                        rdzv_error** error);

/* All in one call */

/* Makes reliable queue pairs for each peer, connects them, and returns once every rank of the job
 * has done so. Every rank calls it, and the job's timeout holds for each of its exchanges, which
 * are usually five. If `pd` is NULL the mesh opens devices of its own: each rank gets the fastest
 * port near its GPU that datagrams show to reach its peers. Otherwise `pd` decides the device.
 *
 * If one rank fails, all do, and nothing stays allocated. That rank gets its own error and the
 * others RDZV_PEER_FAILED, with its rank and its reason. Ranks whose ports cannot reach each other
 * give everyone RDZV_MISMATCH. In these cases the job can still be used.
 *
 * The mesh borrows `pd` and the options' buffer, regions, completion queues and srq, so they must
 * outlive it. The options themselves, and their arrays, need not.
 *
 * After fork, a mesh, device, listener or peer belongs to the parent. The child must not use it,
 * and freeing it there does nothing. Before Linux 5.12, a process that forks while memory is
 * registered needs ibv_fork_init or RDMAV_FORK_SAFE=1. */
RDZV_API rdzv_code rdzv_verbs_connect_all(rdzv_job* job, struct ibv_pd* pd,
                                          const rdzv_verbs_options* options, rdzv_verbs_mesh** mesh,
                                          rdzv_error** error);

/* For a rank that failed before it could call rdzv_verbs_connect_all: takes that call's place, so
 * that the others fail with this reason instead of waiting for their timeout. It can also take
 * the place of an rdzv_exchange of endpoints, but not of an rdzv_exchange_each. */
RDZV_API rdzv_code rdzv_verbs_decline(rdzv_job* job, const char* reason, rdzv_error** error);

/* In ascending order. */
RDZV_API const uint32_t* rdzv_verbs_mesh_peers(const rdzv_verbs_mesh* mesh, size_t* count);
/* A peer's first queue pair and its other end. Both are NULL for a rank that is not a peer. */
RDZV_API struct ibv_qp* rdzv_verbs_mesh_qp(const rdzv_verbs_mesh* mesh, uint32_t peer);
RDZV_API const rdzv_verbs_endpoint* rdzv_verbs_mesh_remote(const rdzv_verbs_mesh* mesh,
                                                           uint32_t peer);
/* How many queue pairs lead to that rank; 0 if it is not a peer. */
RDZV_API size_t rdzv_verbs_mesh_qp_count(const rdzv_verbs_mesh* mesh, uint32_t peer);
/* Queue pair `index` is on rail `index % rails`, and is connected to the peer's queue pair of the
 * same index. Both are NULL past the last. */
RDZV_API struct ibv_qp* rdzv_verbs_mesh_qp_at(const rdzv_verbs_mesh* mesh, uint32_t peer,
                                              size_t index);
RDZV_API const rdzv_verbs_endpoint* rdzv_verbs_mesh_remote_at(const rdzv_verbs_mesh* mesh,
                                                              uint32_t peer, size_t index);

/* Resets all queue pairs to one peer and connects them again, on the same ports, after a fault has
 * put one in the error state. That peer calls it too, within the job's timeout, and no other rank
 * does. The ibv_qp pointers and the regions stay the same. Requests and receives that were posted
 * are dropped, perhaps with their completions. If it fails, both may call it again.
 *
 * `job` is the one that made the mesh. The two meet in its store, under a key that starts with
 * "rdma-rendezvous/". Errors: TIMEOUT; MISMATCH if the ports do not reach each other; PEER_FAILED;
 * VERBS; UNSUPPORTED in a pairwise job. */
RDZV_API rdzv_code rdzv_verbs_reconnect(rdzv_job* job, rdzv_verbs_mesh* mesh, uint32_t peer,
                                        rdzv_error** error);

/* NULL past the last. Acknowledge every event of a channel before the mesh is freed. */
RDZV_API const rdzv_verbs_rail* rdzv_verbs_mesh_rail(const rdzv_verbs_mesh* mesh, size_t index);
/* These three are those of rail 0. */
RDZV_API struct ibv_pd* rdzv_verbs_mesh_pd(const rdzv_verbs_mesh* mesh);
/* The completion queue that the mesh made, or NULL if the options gave both. */
RDZV_API struct ibv_cq* rdzv_verbs_mesh_cq(const rdzv_verbs_mesh* mesh);
/* The registration of the options' buffer, or NULL. */
RDZV_API struct ibv_mr* rdzv_verbs_mesh_mr(const rdzv_verbs_mesh* mesh);
/* Destroys what the mesh made; NULL is fine. A peer's later requests fail, so call rdzv_barrier
 * first. A mesh may outlive its job. */
RDZV_API void rdzv_verbs_mesh_free(rdzv_verbs_mesh* mesh);

/* Shows any number of regions to this rank's peers, and gets theirs. Every rank of the job that
 * made the mesh calls it, as often as needed. It takes two exchanges, and fails on all or none.
 *
 * A region goes to the rail in whose protection domain it is registered. `addresses` is like the
 * option region_addresses: its count is 0 or region_count. */
RDZV_API rdzv_code rdzv_verbs_share(rdzv_job* job, const rdzv_verbs_mesh* mesh,
                                    struct ibv_mr* const* regions, size_t region_count,
                                    const uint64_t* addresses, size_t address_count,
                                    rdzv_verbs_shared** shared, rdzv_error** error);
/* What that peer showed on that rail, in its order. */
RDZV_API const rdzv_verbs_region* rdzv_verbs_shared_regions(const rdzv_verbs_shared* shared,
                                                            uint32_t peer, size_t rail,
                                                            size_t* count);
RDZV_API void rdzv_verbs_shared_free(rdzv_verbs_shared* shared);

#ifdef __cplusplus
}
#endif

#endif
