// The process that the user sees: it passes signals to the supervisor, and returns its status.
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

#include "client/cli/children.hpp"
#include "client/cli/command.hpp"
#include "client/cli/own_daemon.hpp"
#include "client/cli/supervisor.hpp"
#include "common/text.hpp"
#include "proto/settings.hpp"

namespace rdzv::cli {
namespace {

int await_supervisor(pid_t supervisor) {
  const sigset_t signals = supervised_signals();
  int status = 0;
  while (waitpid(supervisor, &status, WNOHANG) == 0) {
    const int signal = sigwaitinfo(&signals, nullptr);
    if (signal < 0 || signal == SIGCHLD || is_ignored(signal)) continue;
    kill(supervisor, signal);
    if (signal == SIGTSTP) raise(SIGSTOP);
  }
  return shell_status(status);
}

int run(const LocalJob& arguments) {
  LocalJob job = arguments;
  std::signal(SIGCHLD, SIG_DFL);  // if it were ignored, no status could be collected
  const sigset_t signals = supervised_signals();
  sigprocmask(SIG_BLOCK, &signals, &job.blocked);

  // Both processes remove the directory, so either may be killed.
  const SocketDirectory directory("rdma-rendezvous-");
  job.socket = directory.socket();
  const pid_t parent = getpid();
  const pid_t supervisor = fork();
  if (supervisor < 0) throw Error(RDZV_IO, "cannot start a process: " + errno_text(errno));
  return supervisor == 0 ? supervise(job, parent) : await_supervisor(supervisor);
}

void declare(Parser& parser, LocalJob& job) {
  parser.describe("Run N local ranks of a command on a private daemon",
                  "  rdma-rendezvous run -n 4 -- ./my-program --its-option\n"
                  "  rdma-rendezvous run -n 2 -- sh -c 'rdma-rendezvous exchange --data $$'");
  parser.options_come_first();
  parser.number({.name = "-n", .value = "N", .help = "The number of ranks", .required = true},
                job.size, 1, Settings().max_user_connections);
  parser.duration(
      {"--timeout", "DURATION", "For each call of a rank (sets RDMA_RENDEZVOUS_TIMEOUT)"},
      job.timeout);
  parser.flag("--keep-going", "When a rank fails, let the others run to their end", job.keep_going);
  parser.words({.name = "COMMAND", .help = "What each rank runs, after --", .required = true},
               job.command);
}

const Registration kRegistration("run", declare, run);

}  // namespace
}  // namespace rdzv::cli
