// Another user's broken program, which has a store of the same name open. Its requests are well
// formed, but make no sense together. The daemons must survive it, charge it, and keep it apart.
#pragma once

#include "proto/store.hpp"
#include "tests/simulation/node.hpp"

namespace rdzv::sim {

class Stranger {
 public:
  Stranger(World& world, Network& network, Node& node, HostId root)
      : world_(world), network_(network), node_(node), root_(root) {}

  // Sends that many requests, over several connections, and goes.
  void start(uint64_t requests);

 private:
  store::Request draw_request();
  void send(const store::Request& request);
  void disconnect();

  World& world_;
  Network& network_;
  Node& node_;
  const HostId root_;
  End* end_ = nullptr;
  store::RequestId last_id_ = 0;
};

}  // namespace rdzv::sim
