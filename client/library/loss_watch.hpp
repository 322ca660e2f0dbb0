// Runs a LossTracker on a connection and a descriptor of its own, so that it never wakes or delays
// the job's calls, and another thread may use it beside them.
#pragma once

#include <rdma_rendezvous/rendezvous.h>

#include "client/library/loss_tracker.hpp"
#include "client/library/polled_link.hpp"

namespace rdzv {

class LossWatch {
 public:
  LossWatch(const std::string& socket, std::shared_ptr<const Place> place)
      : link_(socket), tracker_(link_, std::move(place)) {}

  // Returns once any member is lost, or after `timeout`. Throws Error if it is cancelled, or if the
  // daemon has been out of reach for `patience`.
  const std::vector<rdzv_loss>& wait(Duration timeout, Duration patience);
  // From now on it always watches. Throws Error.
  int descriptor();
  Wakeup& wakeup() { return link_.wakeup; }

 private:
  void watch(Duration timeout, Duration patience);
  void update_descriptor();

  PolledLink link_;
  LossTracker tracker_;
  Losses listed_;
  std::vector<rdzv_loss> list_;  // of listed_
};

}  // namespace rdzv
