// connect_all. Every rank takes part in the same exchanges (see collective.hpp for failures):
//
//   1. those of choice/selection.hpp, which are three if the likeliest ports reach each other
//   2. invitation  to each peer that it names; left out if no rank names any
//   3. offer       to each peer: the endpoints of their queue pairs, which it then connects
//   4. outcome     to all: one of its endpoints, or why it is not connected
//   5. outcome     again, after the first transfers, if they were asked for
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "client/verbs/rail.hpp"
#include "proto/error.hpp"

namespace rdzv::verbs {

// Members are destroyed from the last to the first, which is the order that verbs needs.
struct Mesh {
  // Throws Error if another job made it.
  void require_own(const rdzv_job* job) const;

  Rank rank = 0;
  uint32_t size = 0;
  uint32_t round = 0;  // the job's, when it was made, which tells it from the job's other meshes
  PortSpec spec;
  std::vector<std::unique_ptr<Rail>> rails;
  std::vector<Rank> peers;
  std::map<Rank, std::vector<Connection>> connections;  // each peer's take turns on the rails
};

// These throw Error, or rdma_rendezvous::Error if an exchange fails.
Mesh connect_all(rdzv_job* job, ibv_pd* pd, const rdzv_verbs_options* options);
void decline(rdzv_job* job, const std::string& reason);

}  // namespace rdzv::verbs
