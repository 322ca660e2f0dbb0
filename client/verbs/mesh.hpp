// connect_all. Every rank takes part in the same exchanges (see conference.hpp for failures):
//
//   1. greeting    to all: the ports that it could use, from which all work out who uses which
//   2. invitation  to each peer that it chose; left out if no rank chose
//   3. offer       to each peer: the endpoints of their queue pairs, which it then connects
//   4. outcome     to all: connected, or why not
//   5. outcome     again, after the first transfers, if they were asked for
//
// Release 1.0 greets with one port and offers one bare endpoint, and is answered in kind.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "client/verbs/device.hpp"
#include "proto/error.hpp"

namespace rdzv::verbs {

// Members are destroyed from the last to the first, which is the order that verbs needs.
struct Mesh {
  struct Rail {
    Device own_device;  // unless the caller gave a protection domain
    ibv_pd* pd = nullptr;
    Endpoint port;
    Owned<ibv_mr> mr;
    Owned<ibv_comp_channel> channel;
    Owned<ibv_cq> cq;
    rdzv_verbs_rail shown{};  // points to the members above
  };

  struct Connection {
    Owned<ibv_qp> qp;
    Endpoint local;
    Endpoint remote;
  };

  Rank rank = 0;
  uint32_t size = 0;
  std::vector<Rail> rails;  // never resized, since each points into itself
  std::vector<Rank> peers;
  std::map<Rank, std::vector<Connection>> connections;  // each peer's take turns on the rails
};

// These throw Error, or rdma_rendezvous::Error if an exchange fails.
Mesh connect_all(rdzv_job* job, ibv_pd* pd, const rdzv_verbs_options* options);
void decline(rdzv_job* job, const std::string& reason);

}  // namespace rdzv::verbs
