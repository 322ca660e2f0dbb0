// The way to another host, for the sides of one user's connections that end there.
//
// While it has the other daemon it watches it. When that is lost, it looks for the one that now
// stands in its place, and has every side tell its state again. After peer-timeout without one, it
// gives the sides up.
#pragma once

#include <list>
#include <map>

#include "daemon/core/net/finder.hpp"
#include "daemon/core/store/parts.hpp"

namespace rdzv::store {

class Contact {
 public:
  struct Callbacks {
    std::function<Tie(SideId)> state_of;
    // Must remove the side.
    std::function<void(SideId, const std::string& problem)> give_up;
    // It has no side left. This may destroy it.
    std::function<void()> unused;
  };

  Contact(const Parts& parts, Uid uid, mesh::Daemon host, Callbacks callbacks);

  void add(SideId side) { sides_.emplace(side, false); }
  void remove(SideId side);
  // Sends the side's state, in the order of these calls, as soon as it can.
  void tell(SideId side);
  // That daemon has spoken for the host.
  void on_heard(mesh::DaemonId from);
  void on_lost(const PeerLoss& loss);
  // 0 while it has none.
  mesh::DaemonId daemon() const { return id_; }

 private:
  void run();
  void search();
  void reach(mesh::DaemonId id);
  void send(SideId side);

  const Parts parts_;
  const Uid uid_;
  mesh::Daemon host_;
  const Callbacks callbacks_;
  Charge charge_;
  Task task_;
  mesh::DaemonId id_ = 0;
  Peers::Pin pin_;
  std::optional<Finder> finder_;
  std::optional<Time> deadline_;
  std::string problem_;
  std::map<SideId, bool> sides_;  // true if it is among the next
  std::list<SideId> untold_;
};

}  // namespace rdzv::store
