#pragma once

#include "daemon/core/runtime/io.hpp"
#include "daemon/core/runtime/scheduler.hpp"

namespace rdzv {

// What it takes to use the network: time, sockets, and this daemon's own name and addresses.
struct Surroundings {
  Scheduler& scheduler;
  Io& io;
  const Self& self;
};

}  // namespace rdzv
