// The C++ face of verbs_peers.h, which describes each call. It needs C++17.
//
//   verbs::Listener listener(store, "servers/a");  // on the server
//   auto worker = listener.accept();
//   auto server = verbs::dial(store, "servers/a");  // on a worker
#pragma once

#include <rdma_rendezvous/verbs_peers.h>

#include <rdma_rendezvous/store.hpp>
#include <rdma_rendezvous/verbs.hpp>

namespace rdma_rendezvous {
inline namespace v1_2 {
namespace verbs {

// Connected queue pairs to one other process. Destroying it tells that process.
class Peer {
 public:
  explicit Peer(rdzv_verbs_peer* owned) : peer_(owned, rdzv_verbs_peer_free) {}

  // These two throw if there is no such queue pair.
  ibv_qp* qp(size_t index = 0) const { return found(rdzv_verbs_peer_qp(get(), index)); }
  Endpoint remote(size_t index = 0) const {
    return Endpoint::copy_of(*found(rdzv_verbs_peer_remote(get(), index)));
  }

  const rdzv_verbs_rail& rail() const { return *rdzv_verbs_peer_rail(get()); }
  ibv_pd* pd() const { return rail().pd; }
  ibv_cq* cq() const { return rail().cq; }
  ibv_mr* mr() const { return rail().mr; }

  // Such as "pid 4711 on node3".
  std::string name() const { return rdzv_connection_peer(connection()); }
  // Whether the other side has gone, or does within `wait`.
  bool gone(std::chrono::milliseconds wait = {}) const {
    return detail::call(rdzv_connection_wait, connection(), RDZV_GONE, wait.count()) == RDZV_OK;
  }
  // Why it is gone, or RDZV_NOT_GONE.
  rdzv_gone_cause cause() const {
    return gone() ? rdzv_connection_cause(connection()) : RDZV_NOT_GONE;
  }

  rdzv_connection* connection() const { return rdzv_verbs_peer_connection(get()); }
  rdzv_verbs_peer* get() const { return peer_.get(); }

 private:
  template <class T>
  static T* found(T* pointer) {
    if (pointer != nullptr) return pointer;
    throw Error(RDZV_INVALID_ARGUMENT, "the peer has no queue pair of that index");
  }

  store_detail::Owned<rdzv_verbs_peer> peer_;
};

// See rdzv_verbs_listen. Destroying it gives up the name, and its peers stay.
class Listener {
 public:
  Listener(Store& store, const std::string& name, ibv_pd* pd, const Options& options = {}) {
    const rdzv_verbs_options c = options.to_c();
    rdzv_verbs_listener* listener = nullptr;
    detail::call(rdzv_verbs_listen, store.get(), store_detail::c_key(name), pd, &c, &listener);
    listener_.reset(listener);
  }
  // On a device of its own.
  Listener(Store& store, const std::string& name, const Options& options = {})
      : Listener(store, name, nullptr, options) {}

  Peer accept() { return accept(kForever).value(); }
  // Nothing if `wait` has passed.
  std::optional<Peer> accept(std::chrono::milliseconds wait) {
    rdzv_verbs_peer* peer = nullptr;
    detail::call(rdzv_verbs_accept, get(), wait.count(), &peer);
    return peer != nullptr ? std::optional(Peer(peer)) : std::nullopt;
  }
  rdzv_verbs_listener* get() const { return listener_.get(); }

 private:
  store_detail::Owned<rdzv_verbs_listener> listener_{nullptr, rdzv_verbs_listener_free};
};

// See rdzv_verbs_dial. A process that also listens passes its listener.
inline Peer dial(Store& store, const std::string& name, ibv_pd* pd, const Options& options = {},
                 Listener* own = nullptr) {
  const rdzv_verbs_options c = options.to_c();
  rdzv_verbs_peer* peer = nullptr;
  detail::call(rdzv_verbs_dial, store.get(), store_detail::c_key(name), pd, &c,
               own != nullptr ? own->get() : nullptr, &peer);
  return Peer(peer);
}

// On a device of its own.
inline Peer dial(Store& store, const std::string& name, const Options& options = {},
                 Listener* own = nullptr) {
  return dial(store, name, nullptr, options, own);
}

}  // namespace verbs
}  // namespace v1_2
}  // namespace rdma_rendezvous
