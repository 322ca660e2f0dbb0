// The process that owns a launch's private daemon on one host.
//
// The host's first task forks it, and every task connects to it. It starts the daemon, finds the
// root, and sends each task a DaemonInfo. When the last task has gone, however it went, it stops
// the daemon and removes its directory. It is in a session of its own, so it outlives tasks that
// are killed. If it is killed too, the daemon dies with it, and the next keeper removes the
// directory.
#pragma once

#include <string>

#include "client/cli/exec/private_launch.hpp"
#include "common/fd.hpp"

namespace rdzv::cli {

// The keeper's one message to a task.
struct DaemonInfo {
  std::string socket;  // the daemon's; empty if there is an error instead
  HostPort root;       // empty if a newcomer started the keeper, which then looks for none
  Error error;

  static void fields(auto& self, auto& visit) { visit(self.socket, self.root, self.error); }
};

// A task's last message, which says how long the daemon should go on serving other hosts' ranks if
// no other task is left here. The keeper answers by closing: for the last task, once it has
// cleaned up, since a scheduler kills whatever outlives the tasks.
enum class Linger : char { kNot, kBriefly, kForNewcomers, kWhileNeeded };

// Whether the other end of a Unix socket is this user's.
bool is_same_user(int connection);

// Runs in the forked process. `listener` already has the first task's connection waiting.
[[noreturn]] void keep_daemon(const PrivateLaunch& launch, Fd listener);

}  // namespace rdzv::cli
