#pragma once

#include <algorithm>

#include "daemon/core/runtime/scheduler.hpp"

namespace rdzv {

// Pauses between retries. Each is a fraction of the time already spent, so a peer that is a moment
// late is noticed in a moment, and one that stays away costs a dial every `ceiling`.
class Backoff {
 public:
  explicit Backoff(Scheduler& scheduler, Duration ceiling = 1s)
      : scheduler_(scheduler), since_(scheduler.now()), ceiling_(ceiling) {}

  Duration next() {
    const Duration most =
        std::min(std::max<Duration>((scheduler_.now() - since_) / 4, 2ms), ceiling_);
    return most - Duration(scheduler_.random() % (most.count() / 2 + 1));
  }

 private:
  Scheduler& scheduler_;
  Time since_;
  Duration ceiling_;
};

}  // namespace rdzv
