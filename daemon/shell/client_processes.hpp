// Tells when a client's process has ended. Its socket may not, since a child can keep that open.
//
// A process is watched from the moment that it connects. All its connections share the watch, which
// stays for a moment after the last, since a process that leaves one job often joins the next.
#pragma once

#include <sys/socket.h>

#include <functional>
#include <set>
#include <unordered_map>

#include "common/fd.hpp"
#include "daemon/core/runtime/events.hpp"
#include "daemon/shell/descriptors.hpp"
#include "daemon/shell/loop.hpp"

namespace rdzv {

class ClientProcesses {
 public:
  // Throws std::runtime_error. `ended` must not call add() or remove().
  ClientProcesses(Loop& loop, Descriptors& descriptors, std::function<void(Handle)> ended);

  // False if the process has ended already.
  bool add(const ucred& peer, Handle client);
  void remove(pid_t pid, Handle client);
  // Frees the descriptors of the processes that have had no connection for that long.
  void forget_idle(Duration least = 0s);

 private:
  struct Process {
    Descriptors::Slot slot;
    Fd pidfd;
    std::set<Handle> clients;
  };

  // Empty, with errno set, on failure.
  Fd watch(pid_t pid);
  void take_exits();

  Descriptors& descriptors_;
  const std::function<void(Handle)> ended_;
  Fd exits_;  // an epoll of all the pidfds. A Watch on each would take five more system calls
  Watch watch_;
  std::unordered_map<pid_t, Process> processes_;
  std::unordered_map<pid_t, Time> idle_since_;
  LoopTimer sweep_;
};

}  // namespace rdzv
