// A tunnel is a link that runs through other daemons. It has a number on each TCP connection that
// it crosses, and ends if one of those does.
#pragma once

#include <optional>

#include "proto/mesh_values.hpp"

namespace rdzv::mesh {

using TunnelId = uint64_t;  // odd if the daemon with the smaller id chose it; never used again

struct Opening {
  static constexpr size_t kMostHops = 32;
  TunnelId tunnel = 0;
  Uid uid = 0;                    // whose job wants it
  std::vector<HostPort> path;     // the hosts that are still to come, of which the root is the last
  Address root;                   // what the root's name stands for at the origin
  std::optional<Address> origin;  // as the first hop sees it
  uint64_t patience_ms = 0;
  static void fields(auto& self, auto& visit) {
    visit(self.tunnel, self.uid, self.path, self.root, self.origin, self.patience_ms);
  }
};

// One message of a tunnel's link, with no frame.
struct Passage {
  TunnelId tunnel = 0;
  Bytes head;
  uint32_t tail = 0;     // 1 + the index in Bundle::tails of the rest of the message, or 0
  uint64_t hold_us = 0;  // for how long a hop may keep it, to send it on with others
  uint64_t tree = 0;     // once all tunnels of this tree
  uint64_t wave = 0;     // have sent this wave, there is nothing more to wait for
  static void fields(auto& self, auto& visit) {
    visit(self.tunnel, self.head, self.tail, self.hold_us, self.tree, self.wave);
  }
};

// What one daemon has for another on all the tunnels between them. It takes effect in this order.
struct Bundle {
  static constexpr uint32_t kType = 6;
  std::vector<Opening> opened;
  std::vector<Bytes> tails;
  std::vector<Passage> passages;
  std::vector<TunnelId> closed;
  std::vector<TunnelId> refused;  // closed, since nothing listens at the root's port
  static void fields(auto& self, auto& visit) {
    visit(self.opened, self.tails, self.passages, self.closed, self.refused);
  }
};

}  // namespace rdzv::mesh
