// When to give up on a daemon that is out of reach. Its silence counts only from the moment that
// somebody first waited on it, so an outage that nobody notices never ends a job.
#pragma once

#include <algorithm>
#include <optional>

#include "common/duration.hpp"

namespace rdzv {

class Patience {
 public:
  explicit Patience(Time silent_since = {}) : silent_since_(silent_since) {}

  // Call it only while somebody waits, as they have since `wait_began`.
  bool has_run_out(Time now, Time wait_began, Duration limit) {
    if (!awaited_since_) awaited_since_ = std::max(silent_since_, wait_began);
    return now - *awaited_since_ >= limit;
  }
  // Somebody else has waited for so long already.
  void credit(Time since) { awaited_since_ = std::min(awaited_since_.value_or(since), since); }

 private:
  Time silent_since_;
  std::optional<Time> awaited_since_;
};

}  // namespace rdzv
