#pragma once

#include <cstdint>

#include "common/duration.hpp"

namespace rdzv {

// How long a message may wait in a tunnel, so that it travels with those of other hosts. By default
// it may not. Over a link of its own, none ever waits.
struct Pace {
  static Pace leisurely() { return {Duration::max()}; }
  // For a message that a call with this timeout depends on.
  static Pace within(Duration timeout) { return {timeout / 32}; }

  Duration hold = 0us;
  // Set for a message that every host of a tree sends. It waits only until they all have.
  uint64_t tree = 0;
  uint64_t wave = 0;
};

}  // namespace rdzv
