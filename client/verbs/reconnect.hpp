// Mends the queue pairs between two ranks of a mesh. They meet by name in the job's store:
//
//   1. both reset their queue pairs; the higher rank sends its new endpoints
//   2. the lower one connects, replies with its own, and answers pings
//   3. the higher one probes each rail, connects, and confirms
#pragma once

#include "client/verbs/mesh.hpp"

namespace rdzv::verbs {

// Throws Error, or rdma_rendezvous::Error if the store fails.
void reconnect(rdzv_job* job, Mesh& mesh, Rank peer);

}  // namespace rdzv::verbs
