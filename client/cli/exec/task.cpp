#include "client/cli/exec/task.hpp"

#include <fmt/core.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>

#include "client/cli/output.hpp"
#include "client/launch/ancestry.hpp"
#include "client/link/daemon_link.hpp"
#include "common/address.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

// What the terminal sends does, and so does what `run` sends to one of its ranks.
bool reached_the_whole_group(const signalfd_siginfo& info) {
  if (info.ssi_code == SI_KERNEL) return info.ssi_signo != SIGHUP || getsid(0) != getpid();
  if (getpgrp() != getpid() || static_cast<pid_t>(info.ssi_pid) != getppid()) return false;
  const std::optional<Process> parent = read_process(getppid());
  return parent && runs(*parent, "rdma-rendezvous");
}

}  // namespace

bool asks_to_end(int signal) {
  return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM;
}

Fd read_signals(const sigset_t& signals) {
  Fd descriptor(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!descriptor) throw Error(RDZV_IO, "cannot watch for signals: " + errno_text(errno));
  return descriptor;
}

Fd start_timer(Duration time) {
  Fd timer(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
  if (!timer) throw Error(RDZV_IO, "cannot make a timer: " + errno_text(errno));
  const itimerspec once{.it_value = {time / 1s, time % 1s / 1us * 1000}};
  timerfd_settime(timer.get(), 0, &once, nullptr);
  return timer;
}

bool Reprieve::outlasts() {
  if (first_) return monotonic_now() - *first_ < 1s;
  first_ = monotonic_now();
  say(fmt::format("staying on {} for ranks that need its daemon; another signal ends that",
                  local_hostname()));
  return true;
}

Task::Task() {
  std::signal(SIGCHLD, SIG_DFL);  // if it were ignored, no status could be collected
  sigset_t signals = catchable_signals();
  for (int signal = 1; signal < NSIG; signal++) {
    if (is_ignored(signal)) sigdelset(&signals, signal);
  }
  sigprocmask(SIG_BLOCK, &signals, &blocked_before_);
  signals_ = read_signals(signals);
}

void Task::stop() {
  if (is_running()) stop_child(std::exchange(command_, 0));
}

void Task::start(Child command) {
  command.gets_input = true;
  command.own_session = false;
  command.blocked = blocked_before_;
  command_ = spawn(command);
  has_run_ = true;
}

void Task::wait(std::vector<pollfd>& watched) {
  for (pollfd& each : watched) each.revents = 0;
  watched.push_back({signals_.get(), POLLIN});
  poll_until(watched.data(), watched.size(), monotonic_now() + kLongestDuration);
  watched.pop_back();
  take_signals();
}

void Task::take_signals() {
  signalfd_siginfo info{};
  while (read(signals_.get(), &info, sizeof info) > 0) {
    const auto signal = static_cast<int>(info.ssi_signo);
    if (signal == SIGCHLD) {
      int wait_status = 0;
      if (!is_running() || waitpid(command_, &wait_status, WNOHANG) != command_) continue;
      command_ = 0;
      status_ = shell_status(wait_status);
      return;  // so that the caller has the status before any Interrupted
    }
    if (static_cast<pid_t>(info.ssi_pid) == getpid()) continue;  // such as SIGPIPE
    if (is_running()) {
      if (!reached_the_whole_group(info)) kill(command_, signal);
    } else if (asks_to_end(signal) && !(has_run_ && reprieve_.outlasts())) {
      throw Interrupted{signal};
    }
  }
}

rdma_rendezvous::Result Waiter::finish(rdma_rendezvous::Job& job) {
  while (true) {
    if (auto result = finish(job, -1)) return std::move(*result);
  }
}

std::optional<rdma_rendezvous::Result> Waiter::finish(rdma_rendezvous::Job& job, int other) {
  std::vector<pollfd> watched{{job.fd(), POLLIN}, {other, POLLIN}};
  while (watched[1].revents == 0) {
    if (auto result = job.finish()) return result;
    wait(watched);
  }
  return std::nullopt;
}

bool reap_by(pid_t child, Time deadline) {
  sigset_t ended;
  sigemptyset(&ended);
  sigaddset(&ended, SIGCHLD);
  while (waitpid(child, nullptr, WNOHANG) == 0) {
    const int64_t us = (deadline - monotonic_now()).count();
    if (us <= 0) return false;
    const timespec patience{us / 1'000'000, us % 1'000'000 * 1000};
    sigtimedwait(&ended, nullptr, &patience);
  }
  return true;
}

void stop_child(pid_t child) {
  for (const int signal : {SIGTERM, SIGKILL}) {
    kill(child, signal);
    if (reap_by(child, monotonic_now() + 3s)) return;
  }
}

}  // namespace rdzv::cli
