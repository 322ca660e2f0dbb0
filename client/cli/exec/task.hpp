// One task of a launch, as `exec` sees it: the signals that it gets, and the command that it runs.
//
// The command stays in this process's group and on its terminal, so a launcher treats it as it
// would without `exec`. Signals that are sent to this process alone are passed on to it.
#pragma once

#include <poll.h>
#include <sys/types.h>

#include <csignal>
#include <optional>
#include <rdma_rendezvous/rendezvous.hpp>
#include <vector>

#include "client/cli/children.hpp"
#include "common/duration.hpp"
#include "common/fd.hpp"

namespace rdzv::cli {

// A signal that asks the task to end came while no command was running.
struct Interrupted {
  int signal;
};

bool asks_to_end(int signal);

// As a job's timeout.
constexpr auto kUnlimited = std::chrono::ceil<std::chrono::milliseconds>(kLongestDuration);

// A descriptor to read those signals from, once they are blocked. Throws Error.
Fd read_signals(const sigset_t& signals);
// One that becomes readable after that time. Throws Error.
Fd start_timer(Duration time);

// A task whose ranks have ended stays for other hosts' ranks, which need its daemon. A scheduler
// signals all tasks at once, and those ranks may catch that to save their work. So it takes a
// second signal to end the wait, and not one that only repeats the first by another way.
class Reprieve {
 public:
  // Call it for each signal that asks to end.
  bool outlasts();

 private:
  std::optional<Time> first_;
};

// Waits for descriptors, and meanwhile looks after this process's signals and children.
class Waiter {
 public:
  virtual ~Waiter() = default;

  // Returns when one of `watched` is ready, with its `revents` set, or after any signal.
  // Throws Interrupted.
  virtual void wait(std::vector<pollfd>& watched) = 0;
  // Completes the call that `job` has started.
  rdma_rendezvous::Result finish(rdma_rendezvous::Job& job);
  // The same, but gives nothing if `other` is readable first.
  std::optional<rdma_rendezvous::Result> finish(rdma_rendezvous::Job& job, int other);
};

class Task final : public Waiter {
 public:
  Task();
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  ~Task() override { stop(); }

  // Throws as spawn() does.
  void start(Child command);
  // If the command still runs: SIGTERM, and later SIGKILL.
  void stop();
  bool is_running() const { return command_ != 0; }
  // As a shell reports it, once the command has ended.
  int status() const { return status_; }

  void wait(std::vector<pollfd>& watched) override;

 private:
  void take_signals();

  sigset_t blocked_before_{};
  Fd signals_;
  Reprieve reprieve_;
  bool has_run_ = false;
  pid_t command_ = 0;
  int status_ = 0;
};

// Whether the child ended by then. SIGCHLD must be blocked.
bool reap_by(pid_t child, Time deadline);
// SIGTERM, and after a grace period SIGKILL.
void stop_child(pid_t child);

}  // namespace rdzv::cli
