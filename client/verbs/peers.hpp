// Queue pairs between two processes that meet by name:
//
//   1. the one that dials sends its endpoints as the payload of a connect
//   2. the one that listens connects its queue pairs, and replies with their endpoints
//   3. the one that dials connects its own, and confirms
//
// Either side that fails closes the connection with its reason. All of this throws Error, or
// rdma_rendezvous::Error if the store fails.
#pragma once

#include <list>
#include <rdma_rendezvous/store.hpp>

#include "client/verbs/mesh.hpp"
#include "client/verbs/settings.hpp"

namespace rdzv::verbs {

// This side's port and memory, which a listener shares with its peers.
struct Side {
  Side(ibv_pd* given_pd, const rdzv_verbs_options* given);

  rdzv_verbs_options options;  // its arrays and strings are not to be used
  Tuning tuning;
  ibv_qp_cap capacity;
  uint32_t queue_pairs;
  Device own_device;
  ibv_pd* pd;
  Endpoint port;
  Owned<ibv_mr> mr;
  std::vector<rdzv_verbs_region> regions;
};

// Members are destroyed from the last to the first, which is the order that verbs needs.
struct Peer {
  explicit Peer(std::shared_ptr<const Side> own);

  rdma_rendezvous::Json offer() const;
  void connect_to(const rdma_rendezvous::Value& theirs);

  std::shared_ptr<const Side> side;
  rdma_rendezvous::Connection connection{nullptr};
  Owned<ibv_comp_channel> channel;
  Owned<ibv_cq> cq;
  std::vector<Mesh::Connection> pairs;
  rdzv_verbs_rail shown{};
};

class Listener {
 public:
  Listener(rdzv_store* store, const char* name, std::shared_ptr<const Side> side);

  // Nothing if `wait_ms` has passed.
  std::optional<Peer> accept(int64_t wait_ms);
  // Answers those who have dialled, without waiting for more.
  void answer();
  // Until something may have come, for at most that long.
  void wait(Duration most);

 private:
  struct Unconfirmed {
    Peer peer;
    Time deadline;
  };

  void answer(rdma_rendezvous::Connection connection);
  std::optional<Peer> take_confirmed();

  std::shared_ptr<const Side> side_;
  Duration timeout_;
  rdma_rendezvous::Listener listener_{nullptr};
  std::list<Unconfirmed> unconfirmed_;
};

// `own` may be null.
Peer dial(rdzv_store* store, const char* name, std::shared_ptr<const Side> side, Listener* own);

}  // namespace rdzv::verbs
