#include "client/cli/run/supervisor.hpp"

#include <fmt/ranges.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <cstdlib>
#include <map>
#include <set>

#include "client/cli/children.hpp"
#include "client/cli/exec/pmi_session.hpp"
#include "client/cli/output.hpp"
#include "client/cli/run/output_relay.hpp"
#include "client/cli/run/pmix_server.hpp"
#include "client/launch/digest.hpp"
#include "client/launch/launcher.hpp"
#include "client/link/daemon_link.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

// Lets the other ranks print why the job failed, and a pipeline's last stage finish its output.
constexpr Duration kSettling = 200ms;
constexpr Duration kGrace = 3s;

std::string shared_options(const LocalJob& job) {
  std::vector<const char*> given;
  if (job.torch) given.push_back("--torch");
  if (job.pmi) given.push_back("--pmi");
  if (job.pmix) given.push_back("--pmix");
  if (job.keep_going) given.push_back("--keep-going");
  return fmt::format("{}", fmt::join(given, " "));
}

class Supervisor final : public Waiter {
 public:
  Supervisor(const LocalJob& job, const SocketDirectory& directory, pid_t parent)
      : job_(job),
        directory_(directory),
        parent_(parent),
        signals_(read_signals(supervised_signals())) {}
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor() override { runs_.reset(); }  // which waits through this

  int run() {
    const Share share{.ranks = job_.size, .options = shared_options(job_)};
    if (job_.across) output_ = start_output_relay(job_.size);
    const Seating seating =
        job_.across ? runs_.emplace(*job_.across, *this).meet(share, job_.torch, job_.keep_going)
                    : Seating(share, job_.torch);
    try {
      if (!runs_) start_daemon();
      if (job_.pmix) pmix_ = start_pmix_server(seating, directory_.path());
      start_ranks(seating);
      started_ = !failure_;
      while (!ranks_.empty() && !is_over()) wait_until(monotonic_now() + kLongestDuration);
    } catch (const Error& error) {
      fail(exit_status(error.code), error.message);
    }
    output_.pipes.clear();
    stop_ranks();
    pmix_.reset();
    stop_daemon();
    await_the_rest();
    return failure_ && failure_->status != 0 ? failure_->status : output_status_;
  }

 private:
  bool is_over() const {
    const bool keeps_going = job_.keep_going && started_ && (runs_ || daemon_.process != 0);
    return (failure_ && !keeps_going) || (runs_ && runs_->must_stop()) || getppid() != parent_;
  }

  // A rank that only reports its peer's failure can be reaped before that peer.
  void fail(int status, const std::string& message, bool is_an_echo = false) {
    if (stopping_ || (failure_ && (!failure_->is_an_echo || is_an_echo))) return;
    const uint64_t now = std::chrono::system_clock::now().time_since_epoch() / 1us;
    failure_ = {static_cast<uint8_t>(status), message, is_an_echo, now};
  }

  std::string title(Rank rank) const {
    return fmt::format("rank {}{}", rank, runs_ ? " on " + local_hostname() : "");
  }

  void start_daemon() {
    daemon_ = spawn_daemon(directory_.socket());
    DaemonLink link(directory_.socket());
    const Time deadline = monotonic_now() + kDaemonStart;
    while (!is_over() && link.try_connect() != 0) {
      if (monotonic_now() >= deadline) {
        throw Error(RDZV_NO_DAEMON, "the private daemon did not open its socket within " +
                                        format_duration(kDaemonStart));
      }
      wait_until(monotonic_now() + 500us);
    }
  }

  Child describe_rank(const Seating& seating, uint32_t index) {
    const Rank rank = seating.rank(index);
    Child child{
        .command = job_.command,
        .unset = {"RDMA_RENDEZVOUS_HOSTS", "RDMA_RENDEZVOUS_HOSTFILE", "RDMA_RENDEZVOUS_NETWORK"},
        .set = {{"RDMA_RENDEZVOUS_SOCKET", runs_ ? runs_->options().socket : directory_.socket()},
                {"RDMA_RENDEZVOUS_JOB", "run"},
                {"RDMA_RENDEZVOUS_RANK", std::to_string(rank)},
                {"RDMA_RENDEZVOUS_SIZE", std::to_string(seating.size())},
                {"RDMA_RENDEZVOUS_ROOT", runs_ ? runs_->options().root : "localhost"}},
        .gets_input = rank == 0,
        .blocked = job_.blocked};
    if (job_.timeout.count() != 0) {
      child.set.emplace_back("RDMA_RENDEZVOUS_TIMEOUT", fmt::format("{}ms", job_.timeout.count()));
    }
    if (runs_) {
      const rdma_rendezvous::Options& given = runs_->options();
      if (given.secret) child.set.emplace_back(kSecretVariable, *given.secret);
      if (!given.step.empty()) child.set.emplace_back("RDMA_RENDEZVOUS_STEP", given.step);
      child.output = {output_.pipes[index][0].get(), output_.pipes[index][1].get()};
    }
    if (job_.torch) seating.tell_torch(child, index);
    if (job_.pmi)
      child.command.insert(child.command.begin(), {own_program(), "exec", "--pmi", "--"});
    if (pmix_) pmix_->prepare(child, index);
    // What --torch and --pmix set is no launch inside this one.
    const auto around = [&](const char* name) { return variable_of(child, name); };
    child.set.emplace_back(
        kRunVariable,
        run_variable({rank, seating.size(), seating.local_rank(index), seating.local_size()},
                     around));
    mark_variables(child);
    return child;
  }

  void start_ranks(const Seating& seating) {
    for (uint32_t index = 0; index < job_.size && !is_over(); index++) {
      try {
        ranks_[spawn(describe_rank(seating, index))] = seating.rank(index);
      } catch (const CannotExecute& cause) {
        fail(cause.status(), fmt::format("cannot run {}{}: {}", quote(job_.command[0]),
                                         runs_ ? " on " + local_hostname() : "", cause.what()));
      }
      if (runs_) output_.pipes[index] = {};
    }
  }

  // While there are no ranks to pass a signal to.
  void wait(std::vector<pollfd>& watched) override {
    if (getppid() != parent_) throw Interrupted{SIGKILL};
    poll_with_signals(watched, monotonic_now() + kLongestDuration);
    if (interruption_ != 0) throw Interrupted{std::exchange(interruption_, 0)};
  }

  // Handles whatever comes first, if anything does by then.
  void wait_until(Time time) {
    std::vector<pollfd> watched = runs_ ? runs_->descriptors() : std::vector<pollfd>();
    watched.push_back({pmix_ ? pmix_->fd() : -1, POLLIN});
    poll_with_signals(watched, time);
    if (interruption_ != 0 && !started_) {
      fail(128 + interruption_, "stopped before the ranks had started");
    }
    if (runs_) runs_->advance(watched);
    if (pmix_) serve_pmix();
    report_verdict();
  }

  void poll_with_signals(std::vector<pollfd>& watched, Time time) {
    watched.push_back({signals_.get(), POLLIN});
    for (pollfd& each : watched) each.revents = 0;
    poll_until(watched.data(), watched.size(), time);
    watched.pop_back();
    for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) > 0;) {
      const auto signal = static_cast<int>(info.ssi_signo);
      if (signal == SIGCHLD) {
        reap();
      } else if (static_cast<pid_t>(info.ssi_pid) == getpid()) {
        continue;  // such as SIGPIPE, from a closed standard error
      } else if (signal == SIGTSTP) {
        signal_ranks(SIGSTOP);  // a group outside the terminal's session ignores SIGTSTP
      } else if (!ranks_.empty()) {
        signal_ranks(signal);
      } else if (asks_to_end(signal) && !(started_ && runs_ && reprieve_.outlasts())) {
        interruption_ = signal;
      }
    }
  }

  void serve_pmix() {
    if (const auto data = pmix_->take_fence()) {
      runs_ ? runs_->start_fence(*data) : pmix_->complete_fence(*data);
    }
    if (auto all = runs_ ? runs_->take_fence() : std::nullopt)
      pmix_->complete_fence(std::move(*all));
    note_abort();
  }

  void note_abort() {
    const auto abort = pmix_ ? pmix_->take_abort() : std::nullopt;
    if (!abort) return;
    fail(abort_status(abort->code),
         fmt::format("{} aborted the job with code {}", title(abort->rank), abort->code));
  }

  void reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (pid == daemon_.process) {
        daemon_.process = 0;
        fail(exit_status(RDZV_NO_DAEMON), "the private daemon " + describe_end(status));
      } else if (pid == output_.process) {
        output_.process = 0;
        output_status_ = shell_status(status);
      } else if (const auto rank = ranks_.extract(pid)) {
        judge(rank.mapped(), status);
      }
    }
  }

  void judge(Rank rank, int wait_status) {
    note_abort();  // which came before the rank's end
    if (const int status = shell_status(wait_status); status != 0) {
      return fail(status, title(rank) + " " + describe_end(wait_status),
                  status == exit_status(RDZV_PEER_FAILED));
    }
    const auto stage = pmix_ ? pmix_->stage(rank) : PmixServer::Stage::kFinalized;
    if (stage == PmixServer::Stage::kInitialized) {
      fail(exit_status(RDZV_PEER_FAILED), title(rank) + " ended without calling MPI_Finalize");
    } else if (stage == PmixServer::Stage::kSilent) {
      fail(exit_status(RDZV_UNSUPPORTED),
           title(rank) +
               " ended without ever using PMIx, so as an MPI program it was a job of one. "
               "Most builds of MPICH need --pmi, and a program without MPI needs neither");
    }
  }

  void signal_ranks(int signal) const {
    for (const auto& rank : ranks_) kill(-rank.first, signal);
  }

  std::vector<pid_t> orphans() const {
    std::vector<pid_t> found = list_children();
    std::erase_if(found, [&](pid_t pid) {
      return pid == (runs_ ? runs_->keeper() : daemon_.process) || pid == output_.process ||
             ranks_.contains(pid);
    });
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
    if (failure_) report(*failure_);
    // If this run was killed, leaving without a word tells the others just that.
    if (runs_ && getppid() == parent_) runs_->conclude(failure_);
    if (gone || await_ranks(SIGTERM, kGrace) || await_ranks(SIGKILL, kGrace)) return;
    say("warning: some of the job's processes cannot be killed");
  }

  void stop_daemon() {
    daemon_.lifeline.reset();
    for (const bool by_force : {false, true}) {
      if (by_force && daemon_.process != 0) kill(daemon_.process, SIGKILL);
      const Time deadline = monotonic_now() + kGrace;
      while (daemon_.process != 0 && monotonic_now() < deadline) wait_until(deadline);
    }
  }

  void report(const Failure& failure) const {
    say(failure.message + (ranks_.empty() ? "" : "; stopping the other ranks"));
  }

  void report_verdict() {
    if (!stopping_ || !runs_ || !runs_->is_over()) return;
    const std::optional<Failure>& verdict = runs_->verdict();
    if (!verdict || (failure_ && failure_->message == verdict->message)) return;
    report(*verdict);
    failure_ = verdict;
  }

  // For the other runs, and for the last of the output.
  void await_the_rest() {
    if (!runs_) return;
    const auto goes_on = [&] { return interruption_ == 0 && getppid() == parent_; };
    while (!runs_->is_over() && goes_on()) wait_until(monotonic_now() + kLongestDuration);
    report_verdict();
    if (runs_->is_over()) runs_->part();
    while (output_.process != 0 && goes_on()) wait_until(monotonic_now() + kLongestDuration);
    if (failure_ || (runs_->is_over() && output_.process == 0)) return;
    throw Interrupted{interruption_ != 0 ? interruption_ : SIGKILL};
  }

  const LocalJob& job_;
  const SocketDirectory& directory_;
  const pid_t parent_;
  const Fd signals_;
  int interruption_ = 0;  // a signal that came while there was no rank
  Reprieve reprieve_;
  OutputRelay output_;
  int output_status_ = 0;
  std::optional<Runs> runs_;
  std::unique_ptr<PmixServer> pmix_;
  OwnDaemon daemon_;
  std::map<pid_t, Rank> ranks_;  // not yet reaped, so their ids are still theirs
  std::optional<Failure> failure_;
  bool started_ = false;
  bool stopping_ = false;  // from then on, a process that fails does so because of us
};

}  // namespace

sigset_t supervised_signals() {
  sigset_t signals = catchable_signals();
  sigaddset(&signals, SIGTSTP);
  sigaddset(&signals, SIGCONT);
  return signals;
}

int supervise(const LocalJob& job, const SocketDirectory& directory, pid_t parent) {
  setsid();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, SIGCHLD);  // any signal that only wakes us will do
  try {
    return Supervisor(job, directory, parent).run();
  } catch (const Interrupted& interruption) {
    return 128 + interruption.signal;
  }
}

}  // namespace rdzv::cli
