// Learns which members a job has lost. It has a connection and a descriptor of its own, so it never
// wakes or delays the job's calls, and another thread may use it beside them. It follows the daemon
// through restarts.
#pragma once

#include <rdma_rendezvous/rendezvous.h>

#include "client/library/place.hpp"
#include "client/library/wakeup.hpp"
#include "client/link/daemon_link.hpp"

namespace rdzv {

class LossWatch {
 public:
  LossWatch(const std::string& socket, std::shared_ptr<const Place> place)
      : place_(std::move(place)), link_(socket) {}

  // Returns once any member is lost, or after `timeout`. Throws Error if it is cancelled, or if the
  // daemon has been out of reach for `patience`.
  const std::vector<rdzv_loss>& wait(Duration timeout, Duration patience);
  // From now on it always watches. Throws Error.
  int descriptor();
  Wakeup& wakeup() { return wakeup_; }

 private:
  void watch(Duration timeout, Duration patience);
  void advance(Time until, Duration patience);
  void take(const local::Reply& reply);
  void disconnect();
  void update_descriptor();

  std::shared_ptr<const Place> place_;
  DaemonLink link_;
  Wakeup wakeup_;
  Losses losses_;
  Losses listed_;
  std::vector<rdzv_loss> list_;  // of listed_
  bool always_ = false;
  bool must_ask_ = false;
  std::optional<Time> asked_at_;  // until the daemon answers
  std::optional<Time> unreachable_since_;
  Time redial_;
};

}  // namespace rdzv
