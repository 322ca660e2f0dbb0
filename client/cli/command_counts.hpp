// How far each of a user's scripts on this host has got. They share one file of a fixed size, in
// memory if possible, where a new count takes the place of the one that was used longest ago.
#pragma once

#include <cstdint>

#include "common/fd.hpp"

namespace rdzv::cli {

// Everything here throws Error.
class CommandCounts {
 public:
  struct Count {
    uint64_t failed = 0;  // a hash of the last command, unless that succeeded
    uint32_t number = 0;
    uint32_t gave_up = 0;  // as in CommandCount
  };

  // For the one count that has this key, which is not 0.
  explicit CommandCounts(uint64_t key);

  // All zero for a new one.
  Count read() const;
  void write(const Count& count) const;

 private:
  uint64_t key_;
  Fd file_;
};

}  // namespace rdzv::cli
