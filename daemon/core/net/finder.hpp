// Finds the daemon that now stands where a known one stood: the same, or one that has started since
// under its name and at its address. It keeps trying until it succeeds or is destroyed.
#pragma once

#include "daemon/core/net/peers.hpp"

namespace rdzv {

class Finder {
 public:
  // `found` is called once, from a task, and may destroy this.
  Finder(const Surroundings& net, Ledger& ledger, Peers& peers, Uid uid, mesh::Daemon wanted,
         std::function<void(mesh::DaemonId)> found, Link::Detour detour = {});

  std::string problem() const;
  // Its host is there, and one of the two daemons has yet to be upgraded.
  bool awaits_upgrade() const { return dialer_ && dialer_->met_other_version(); }

 private:
  void begin();
  bool is_this_daemon() const;

  const Surroundings net_;
  Peers& peers_;
  const mesh::Daemon wanted_;
  std::function<void(mesh::DaemonId)> found_;
  Link::Detour detour_;
  mesh::DaemonId id_ = 0;
  Charge charge_;
  Holding socket_;
  std::unique_ptr<Dialer> dialer_;
  Task task_;
};

}  // namespace rdzv
