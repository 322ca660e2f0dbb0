#include "client/verbs/showing.hpp"

#include <deque>

namespace rdzv::verbs {

std::string public_json(Endpoint endpoint) {
  endpoint.region_count = 0;
  return to_json(endpoint);
}

void show_queue_pairs(rdzv_job* job, const std::map<Rank, Ends>& by_peer, bool replace_all) {
  std::deque<std::string> texts;
  std::vector<rdzv_queue_pairs> list;
  list.reserve(by_peer.size());
  for (const auto& [peer, ends] : by_peer) {
    list.push_back({peer, texts.emplace_back(to_json(ends.local)).c_str(),
                    texts.emplace_back(to_json(ends.remote)).c_str()});
  }
  rdzv_job_show_queue_pairs(job, list.data(), list.size(), replace_all ? 1 : 0, nullptr);
}

}  // namespace rdzv::verbs
