#include "client/verbs/showing.hpp"

namespace rdzv::verbs {

std::string public_json(Endpoint endpoint) {
  endpoint.region_count = 0;
  return to_json(endpoint);
}

}  // namespace rdzv::verbs
