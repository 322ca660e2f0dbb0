#include "client/cli/supervisor.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cstdlib>
#include <map>
#include <optional>
#include <set>

#include "client/cli/children.hpp"
#include "client/cli/output.hpp"
#include "client/cli/own_daemon.hpp"
#include "client/launch/launcher.hpp"
#include "client/link/daemon_link.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

// Lets the other ranks print why the job failed, and a pipeline's last stage finish its output.
constexpr Duration kSettling = 200ms;
constexpr Duration kGrace = 3s;

class Supervisor {
 public:
  Supervisor(const LocalJob& job, pid_t parent) : job_(job), parent_(parent) {}

  int run() {
    try {
      start_daemon();
      start_ranks();
      started_ = !failure_;
      while (!ranks_.empty() && !is_over()) wait_until(monotonic_now() + kLongestDuration);
    } catch (const Error& error) {
      fail(exit_status(error.code), error.message);
    }
    stop_ranks();
    stop_daemon();
    return failure_ ? failure_->status : 0;
  }

 private:
  struct Failure {
    int status;
    std::string message;
  };

  bool is_over() const {
    const bool keeps_going = job_.keep_going && started_ && daemon_ != 0;
    return (failure_ && !keeps_going) || getppid() != parent_;
  }

  // A rank that only reports its peer's failure can be reaped before that peer.
  void fail(int status, const std::string& message) {
    const int peer_failed = exit_status(RDZV_PEER_FAILED);
    if (stopping_ || (failure_ && (failure_->status != peer_failed || status == peer_failed))) {
      return;
    }
    failure_ = {status, message};
  }

  void start_daemon() {
    daemon_ = spawn_daemon(job_.socket);
    DaemonLink link(job_.socket);
    const Time deadline = monotonic_now() + kDaemonStart;
    while (!is_over() && link.try_connect() != 0) {
      if (monotonic_now() >= deadline) {
        throw Error(RDZV_NO_DAEMON, "the private daemon did not open its socket within " +
                                        format_duration(kDaemonStart));
      }
      wait_until(monotonic_now() + 500us);
    }
  }

  void start_ranks() {
    Child child{
        .command = job_.command,
        .unset = {"RDMA_RENDEZVOUS_HOSTS", "RDMA_RENDEZVOUS_HOSTFILE", "RDMA_RENDEZVOUS_NETWORK"},
        .blocked = job_.blocked};
    for (Rank rank = 0; rank < job_.size && !is_over(); rank++) {
      child.gets_input = rank == 0;
      child.set = {{"RDMA_RENDEZVOUS_SOCKET", job_.socket},
                   {"RDMA_RENDEZVOUS_JOB", "run"},
                   {"RDMA_RENDEZVOUS_RANK", std::to_string(rank)},
                   {"RDMA_RENDEZVOUS_SIZE", std::to_string(job_.size)},
                   {"RDMA_RENDEZVOUS_ROOT", "localhost"},
                   {kRunVariable, run_variable(rank, job_.size, ::getenv)}};
      if (job_.timeout.count() != 0) {
        child.set.emplace_back("RDMA_RENDEZVOUS_TIMEOUT",
                               fmt::format("{}ms", job_.timeout.count()));
      }
      try {
        ranks_[spawn(child)] = rank;
      } catch (const CannotExecute& cause) {
        fail(cause.status(),
             fmt::format("cannot run {}: {}", quote(job_.command[0]), cause.what()));
      }
    }
  }

  // Handles one signal, if one comes by then.
  void wait_until(Time time) {
    const int64_t us = std::max(time - monotonic_now(), Duration::zero()).count();
    const timespec patience{us / 1'000'000, us % 1'000'000 * 1000};
    const sigset_t signals = supervised_signals();
    const int signal = sigtimedwait(&signals, nullptr, &patience);
    if (signal == SIGCHLD) {
      reap();
    } else if (signal == SIGTSTP) {
      signal_ranks(SIGSTOP);  // a group outside the terminal's session ignores SIGTSTP
    } else if (signal > 0 && !ranks_.empty()) {
      signal_ranks(signal);
    } else if (signal > 0 && signal != SIGCONT && !started_) {
      fail(128 + signal, "stopped before the ranks had started");
    }
  }

  void reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (pid == daemon_) {
        daemon_ = 0;
        fail(exit_status(RDZV_NO_DAEMON), "the private daemon " + describe_end(status));
      } else if (const auto rank = ranks_.extract(pid); rank && status != 0) {
        fail(shell_status(status), fmt::format("rank {} {}", rank.mapped(), describe_end(status)));
      }
    }
  }

  void signal_ranks(int signal) const {
    for (const auto& rank : ranks_) kill(-rank.first, signal);
  }

  std::vector<pid_t> orphans() const {
    std::vector<pid_t> found = list_children();
    std::erase_if(found, [&](pid_t pid) { return pid == daemon_ || ranks_.contains(pid); });
    return found;
  }

  // Sends `signal`, unless it is 0, once to each rank's group and each orphan, as they turn up.
  bool await_ranks(int signal, Duration patience) {
    const Time deadline = monotonic_now() + patience;
    std::set<pid_t> signalled;
    const auto send = [&](pid_t target) {
      if (signal == 0 || !signalled.insert(target).second) return;
      kill(target, signal);
      kill(target, SIGCONT);
    };
    while (true) {
      const std::vector<pid_t> adopted = orphans();
      if (ranks_.empty() && adopted.empty()) return true;
      if (monotonic_now() >= deadline) return false;
      for (const auto& rank : ranks_) send(-rank.first);
      for (const pid_t pid : adopted) {
        if (!signalled.contains(-getpgid(pid))) send(pid);
      }
      wait_until(std::min(deadline, monotonic_now() + 50ms));
    }
  }

  void stop_ranks() {
    const bool gone = await_ranks(0, kSettling);
    stopping_ = true;
    if (failure_) say(failure_->message + (ranks_.empty() ? "" : "; stopping the other ranks"));
    if (gone || await_ranks(SIGTERM, kGrace) || await_ranks(SIGKILL, kGrace)) return;
    say("warning: some of the job's processes cannot be killed");
  }

  void stop_daemon() {
    for (const int signal : {SIGTERM, SIGKILL}) {
      if (daemon_ != 0) kill(daemon_, signal);
      const Time deadline = monotonic_now() + kGrace;
      while (daemon_ != 0 && monotonic_now() < deadline) wait_until(deadline);
    }
  }

  const LocalJob& job_;
  const pid_t parent_;
  pid_t daemon_ = 0;
  std::map<pid_t, Rank> ranks_;  // not yet reaped, so their ids are still theirs
  std::optional<Failure> failure_;
  bool started_ = false;
  bool stopping_ = false;  // from then on, a process that fails does so because of us
};

}  // namespace

sigset_t supervised_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal :
       {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT}) {
    sigaddset(&signals, signal);
  }
  return signals;
}

int supervise(const LocalJob& job, pid_t parent) {
  setsid();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, SIGCHLD);  // any signal that only wakes us will do
  // A closed standard error must not end the cleaning up.
  sigset_t broken_pipe;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  sigprocmask(SIG_BLOCK, &broken_pipe, nullptr);
  return Supervisor(job, parent).run();
}

}  // namespace rdzv::cli
