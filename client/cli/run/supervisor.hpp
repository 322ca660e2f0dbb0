// The process behind `run` that owns the private daemon and the ranks.
//
// It is a child of the process that the user started, in a session of its own, so it can still
// clean up when that process or its whole group is killed. It adopts whatever the ranks orphan.
// The job ends when every rank has succeeded, one has failed here or under another run (or with
// `keep_going`, all have ended), the daemon has died or the parent has gone. What is left then gets
// SIGTERM, and later SIGKILL.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/own_daemon.hpp"
#include "client/cli/run/runs.hpp"

namespace rdzv::cli {

struct LocalJob {
  std::vector<std::string> command;
  uint32_t size = 0;
  bool keep_going = false;
  bool torch = false;
  bool pmi = false;
  bool pmix = false;
  std::chrono::milliseconds timeout{};  // for the ranks' calls; 0 leaves them what they inherit
  std::optional<Across> across;
  sigset_t blocked{};  // as the user's process was started, and the ranks will be
};

// SIGCHLD, and those that are passed on to the ranks. They must be blocked before the fork.
sigset_t supervised_signals();

// Runs the job in a process that `parent` has just forked. Returns `run`'s exit status. Throws
// Error if it could not get as far as starting a rank.
int supervise(const LocalJob& job, const SocketDirectory& directory, pid_t parent);

}  // namespace rdzv::cli
