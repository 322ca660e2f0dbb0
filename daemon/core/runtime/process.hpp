// Local processes that the daemon remembers while they have no connection to it.
#pragma once

#include <functional>

#include "daemon/core/runtime/io.hpp"

namespace rdzv {

// Who has that pid now. It costs a few system calls.
ProcessId identify_process(const Self& self, uint32_t pid);
// The same for one that is running now, with no system call. Its start is only a bound.
ProcessId running_process(const Self& self, uint32_t pid);

// Not if it is in a PID namespace out of this daemon's sight.
bool can_watch(const Self& self, const ProcessId& process);

// `ended` is called once, from an event, unless this is destroyed first: at once if the process has
// ended already, even if another has its pid, and never if it cannot be watched.
class ProcessWatch : Handler {
 public:
  ProcessWatch(Io& io, const Self& self, Uid uid, const ProcessId& process,
               std::function<void()> ended);

 private:
  void on_closed(const Fault& fault) override;

  OwnedHandle handle_;
  std::function<void()> ended_;
};

}  // namespace rdzv
