// The C functions of verbs_peers.h. No exception passes this file.
#include <rdma_rendezvous/verbs_peers.h>

#include "client/verbs/by_name/dial.hpp"
#include "client/verbs/guard.hpp"

namespace verbs = rdzv::verbs;
using verbs::guard;
using verbs::required;

struct rdzv_verbs_peer : verbs::Peer {
  pid_t owner = getpid();
};
struct rdzv_verbs_listener : verbs::Listener {
  using Listener::Listener;
  pid_t owner = getpid();
};

rdzv_code rdzv_verbs_listen(rdzv_store* store, const char* name, ibv_pd* pd,
                            const rdzv_verbs_options* options, rdzv_verbs_listener** listener,
                            rdzv_error** error) {
  return guard(error, [&] {
    *required(listener, "listener") = nullptr;
    *listener =
        new rdzv_verbs_listener(required(store, "store"), required(name, "name"), pd, options);
  });
}

rdzv_code rdzv_verbs_accept(rdzv_verbs_listener* listener, int64_t wait_ms, rdzv_verbs_peer** peer,
                            rdzv_error** error) {
  const rdzv_code code = guard(error, [&] {
    *required(peer, "peer") = nullptr;
    if (auto ready = required(listener, "listener")->accept(wait_ms)) {
      *peer = new rdzv_verbs_peer{std::move(*ready)};
    }
  });
  return code == RDZV_OK && *peer == nullptr ? RDZV_PENDING : code;
}

void rdzv_verbs_listener_free(rdzv_verbs_listener* listener) { verbs::free_in_owner(listener); }

rdzv_code rdzv_verbs_dial(rdzv_store* store, const char* name, ibv_pd* pd,
                          const rdzv_verbs_options* options, rdzv_verbs_listener* own_listener,
                          rdzv_verbs_peer** peer, rdzv_error** error) {
  return guard(error, [&] {
    *required(peer, "peer") = nullptr;
    *peer = new rdzv_verbs_peer{
        verbs::dial(required(store, "store"), required(name, "name"), pd, options, own_listener)};
  });
}

ibv_qp* rdzv_verbs_peer_qp(const rdzv_verbs_peer* peer, size_t index) {
  return index < peer->pairs.size() ? peer->pairs[index].qp.get() : nullptr;
}

const rdzv_verbs_endpoint* rdzv_verbs_peer_remote(const rdzv_verbs_peer* peer, size_t index) {
  return index < peer->pairs.size() ? &peer->pairs[index].remote : nullptr;
}

const rdzv_verbs_rail* rdzv_verbs_peer_rail(const rdzv_verbs_peer* peer) {
  return &peer->rail->shown();
}

rdzv_connection* rdzv_verbs_peer_connection(const rdzv_verbs_peer* peer) {
  return peer->connection.get();
}

void rdzv_verbs_peer_free(rdzv_verbs_peer* peer) { verbs::free_in_owner(peer); }
