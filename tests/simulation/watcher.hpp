// A rank's watch for losses: the library's LossTracker, used as by an event loop.
#pragma once

#include "client/library/loss_tracker.hpp"
#include "tests/simulation/client_link.hpp"

namespace rdzv::sim {

class Watcher {
 public:
  Watcher(World& world, Network& network, Node& node, Uid uid, uint32_t pid,
          const std::shared_ptr<const Place>& place, std::function<void()> on_news);

  void stop();

  const Losses& losses() const { return tracker_.losses(); }
  // It stops at one.
  const std::optional<Error>& error() const { return error_; }

 private:
  void poll();

  World& world_;
  ClientLink link_;
  LossTracker tracker_;
  std::function<void()> on_news_;
  std::optional<Error> error_;
  bool stopped_ = false;
};

}  // namespace rdzv::sim
