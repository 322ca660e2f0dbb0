// A rank's watch for losses, on a connection of its own that follows the daemon through restarts.
#pragma once

#include "tests/simulation/process.hpp"

namespace rdzv::sim {

class Watcher {
 public:
  // The rank must have its roster.
  Watcher(World& world, Network& network, Node& node, const Process& rank);

  void stop();

  const Process& rank() const { return rank_; }
  const Losses& losses() const { return losses_; }

 private:
  void connect();
  void on_segment(const Segment& segment);

  World& world_;
  Network& network_;
  Node& node_;
  const Process& rank_;
  End* end_ = nullptr;
  FrameReader frames_;
  Losses losses_;
  bool stopped_ = false;
};

}  // namespace rdzv::sim
