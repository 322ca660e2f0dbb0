// What `rdma-rendezvous peers` gets to see of a job's queue pairs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "client/verbs/endpoint.hpp"
#include "proto/rank_set.hpp"

namespace rdzv::verbs {

// For an exchange that goes to all, so without the regions: an rkey is only for peers.
std::string public_json(Endpoint endpoint);

struct Ends {
  std::vector<Endpoint> local;
  std::vector<Endpoint> remote;
};

// Tells the local daemon of the queue pairs to each peer. It is no fault if it does not listen.
void show_queue_pairs(rdzv_job* job, const std::map<Rank, Ends>& by_peer, bool replace_all);

}  // namespace rdzv::verbs
