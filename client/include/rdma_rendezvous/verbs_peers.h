/* Connected queue pairs between two processes that meet by name in a store, with no job. Link with
 * rdma-rendezvous-verbs. The rules of verbs.h hold here too; docs/programs/verbs.md has an example.
 *
 * `pd` decides the device. If it is NULL, each pair of processes gets its best ports that datagrams
 * show to reach each other, so a listener's peers may be on different devices. Of the options,
 * those that rdzv_verbs_connect_all takes apply, except `peers`, `rails` and RDZV_VERBS_PROVE. Both
 * sides must give the same `queue_pairs`. `pd`, and the options' buffer, regions, completion queues
 * and srq, must outlive the listener and every peer. Use a listener from one thread at a time. */
#ifndef RDMA_RENDEZVOUS_VERBS_PEERS_H
#define RDMA_RENDEZVOUS_VERBS_PEERS_H

#include <rdma_rendezvous/store.h>
#include <rdma_rendezvous/verbs.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rdzv_verbs_listener rdzv_verbs_listener;
typedef struct rdzv_verbs_peer rdzv_verbs_peer;

/* Takes `name` as an owned key, and registers the options' buffer once for each device in use. */
RDZV_API rdzv_code rdzv_verbs_listen(rdzv_store* store, const char* name, struct ibv_pd* pd,
                                     const rdzv_verbs_options* options,
                                     rdzv_verbs_listener** listener, rdzv_error** error);
/* Gives the next peer whose queue pairs are ready to send and receive, or returns RDZV_PENDING.
 * One that stalls halfway holds up no other, and is dropped after the store's timeout. One whose
 * port cannot reach this one is told why, and is passed over.
 *
 * In an event loop, call it with a wait of 0 until it is pending, whenever rdzv_store_poll has
 * returned RDZV_OK. */
RDZV_API rdzv_code rdzv_verbs_accept(rdzv_verbs_listener* listener, int64_t wait_ms,
                                     rdzv_verbs_peer** peer, rdzv_error** error);
/* Gives up the name. The peers that it gave stay. NULL is fine. */
RDZV_API void rdzv_verbs_listener_free(rdzv_verbs_listener* listener);

/* Waits, for the store's timeout, until somebody listens under `name` and has connected its side.
 *
 * A process that also listens passes its own listener, and otherwise NULL. Those who dial it are
 * then answered during the wait, so two that dial each other at once do not wait for each other.
 * Each of the two ends up with two peers: the one that it dialled, and one to accept.
 * Errors: PEER_FAILED, with the reason, if the other side refuses or goes; MISMATCH if no port
 * reaches one of its ports; VERBS. */
RDZV_API rdzv_code rdzv_verbs_dial(rdzv_store* store, const char* name, struct ibv_pd* pd,
                                   const rdzv_verbs_options* options,
                                   rdzv_verbs_listener* own_listener, rdzv_verbs_peer** peer,
                                   rdzv_error** error);

/* Each queue pair is connected to the other side's of the same index. NULL past the last. */
RDZV_API struct ibv_qp* rdzv_verbs_peer_qp(const rdzv_verbs_peer* peer, size_t index);
RDZV_API const rdzv_verbs_endpoint* rdzv_verbs_peer_remote(const rdzv_verbs_peer* peer,
                                                           size_t index);
/* The port, the protection domain, the registered buffer, and this peer's own completion queue. */
RDZV_API const rdzv_verbs_rail* rdzv_verbs_peer_rail(const rdzv_verbs_peer* peer);
/* Wait on it for RDZV_GONE to learn that the other side has gone. The peer frees it. */
RDZV_API rdzv_connection* rdzv_verbs_peer_connection(const rdzv_verbs_peer* peer);
/* Destroys the queue pairs, and tells the other side. NULL is fine. */
RDZV_API void rdzv_verbs_peer_free(rdzv_verbs_peer* peer);

#ifdef __cplusplus
}
#endif

#endif
