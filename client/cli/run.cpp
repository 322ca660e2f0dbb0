// The process that the user sees: it passes signals to the supervisor, and returns its status.
#include <fmt/core.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "client/cli/children.hpp"
#include "client/cli/command.hpp"
#include "client/cli/supervisor.hpp"
#include "common/text.hpp"
#include "proto/settings.hpp"

namespace rdzv::cli {
namespace {

namespace fs = std::filesystem;

// A directory that only this user can enter, for the private daemon's socket.
class SocketDirectory {
 public:
  SocketDirectory() {
    const char* preferred = std::getenv("TMPDIR");
    if (preferred != nullptr && preferred[0] == '/' && make_in(preferred)) return;
    if (make_in("/tmp")) return;
    throw Error(RDZV_IO, fmt::format("cannot make a directory in /tmp: {}. Set TMPDIR to a short, "
                                     "absolute, writable path",
                                     errno_text(errno)));
  }
  SocketDirectory(const SocketDirectory&) = delete;
  SocketDirectory& operator=(const SocketDirectory&) = delete;
  ~SocketDirectory() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  std::string socket() const { return path_ + "/socket"; }

 private:
  bool make_in(const std::string& parent) {
    path_ = parent + "/rdma-rendezvous-XXXXXX";
    return socket().size() < sizeof(sockaddr_un::sun_path) && mkdtemp(path_.data()) != nullptr;
  }

  std::string path_;
};

std::string find_daemon() {
  const char* const name = "rdma-rendezvousd";
  std::error_code failed;
  const fs::path folder = fs::read_symlink("/proc/self/exe", failed).parent_path();
  if (failed) return name;
  for (const fs::path& place : {folder / name, folder.parent_path() / "sbin" / name}) {
    if (access(place.c_str(), X_OK) == 0) return place;
  }
  return name;
}

// A signal that we were started ignoring, as under nohup, stays ignored.
bool is_ignored(int signal) {
  struct sigaction action {};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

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
  job.daemon = find_daemon();
  std::signal(SIGCHLD, SIG_DFL);  // if it were ignored, no status could be collected
  const sigset_t signals = supervised_signals();
  sigprocmask(SIG_BLOCK, &signals, &job.blocked);

  // Both processes remove the directory, so either may be killed.
  const SocketDirectory directory;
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
  parser.words({.name = "COMMAND", .help = "What each rank runs, after --", .required = true},
               job.command);
}

const Registration kRegistration("run", declare, run);

}  // namespace
}  // namespace rdzv::cli
