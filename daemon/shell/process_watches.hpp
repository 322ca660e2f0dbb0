// Tells the core when the processes that it remembers have ended.
#pragma once

#include <map>
#include <optional>

#include "common/fd.hpp"
#include "daemon/core/runtime/events.hpp"
#include "daemon/shell/descriptors.hpp"
#include "daemon/shell/loop.hpp"

namespace rdzv {

class ProcessWatches {
 public:
  ProcessWatches(Loop& loop, Descriptors& descriptors, std::function<void(Handle)> ended);

  void watch(const action::WatchProcess& action);
  void cancel(Handle handle) { watched_.erase(handle); }

 private:
  // One that has no pidfd is looked at from time to time.
  struct Watched {
    ProcessId process;
    Descriptors::Slot slot;
    Fd pidfd;
    std::optional<Watch> watch;
    bool has_ended = false;
  };

  void look();

  Loop& loop_;
  Descriptors& descriptors_;
  const std::function<void(Handle)> ended_;
  std::map<Handle, Watched> watched_;
  LoopTimer timer_;
};

}  // namespace rdzv
