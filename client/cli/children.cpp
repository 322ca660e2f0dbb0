#include "client/cli/children.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "client/launch/own_variables.hpp"
#include "common/fd.hpp"
#include "common/text.hpp"
#include "proto/error.hpp"

namespace rdzv::cli {
namespace {

// Returns only on failure, with errno set. The only other threads are libpmix's, which set no
// variables, so these calls are safe.
void become(const Child& child, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  if (child.own_session) setsid();
  if (child.inherited >= 0) fcntl(child.inherited, F_SETFD, 0);
  if (child.input >= 0) {
    if (dup2(child.input, STDIN_FILENO) < 0) return;
  } else if (!child.gets_input) {
    const Fd nothing(open("/dev/null", O_RDONLY));
    if (!nothing || dup2(nothing.get(), STDIN_FILENO) < 0) return;
  }
  if (child.output[0] >= 0 &&
      (dup2(child.output[0], STDOUT_FILENO) < 0 || dup2(child.output[1], STDERR_FILENO) < 0)) {
    return;
  }
  for (const std::string& name : child.unset) unsetenv(name.c_str());
  for (const auto& variable : child.set) setenv(variable.first.c_str(), variable.second.c_str(), 1);
  std::vector<char*> words;
  words.reserve(child.command.size() + 1);
  for (const std::string& word : child.command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  sigprocmask(SIG_SETMASK, &child.blocked, nullptr);
  execvp(words[0], words.data());
}

bool is_child(pid_t pid) {
  siginfo_t info{};
  return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

}  // namespace

void mark_variables(Child& child) {
  std::vector<std::string> names;
  names.reserve(child.set.size());
  for (const auto& setting : child.set) names.push_back(setting.first);
  const std::string mark =
      mark_own_variables([&](const char* name) { return variable_of(child, name); }, names);
  child.unset.emplace_back(kOwnVariable);
  if (!mark.empty()) child.set.emplace_back(kOwnVariable, mark);
}

const char* variable_of(const Child& child, const char* name) {
  for (auto setting = child.set.rbegin(); setting != child.set.rend(); ++setting) {
    if (setting->first == name) return setting->second.c_str();
  }
  return std::ranges::count(child.unset, name) > 0 ? nullptr : std::getenv(name);
}

pid_t spawn(const Child& child) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw Error(RDZV_IO, "cannot make a pipe: " + errno_text(errno));
  }
  const Fd from_child(ends[0]);
  Fd to_parent(ends[1]);
  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) {
    throw Error(RDZV_IO, "cannot start a process: " + errno_text(errno) + ". Check ulimit -u");
  }
  int cause = 0;
  if (pid == 0) {
    become(child, parent);
    cause = errno;
    _exit(write(to_parent.get(), &cause, sizeof cause) > 0 ? 127 : 1);
  }
  to_parent.reset();
  if (TEMP_FAILURE_RETRY(read(from_child.get(), &cause, sizeof cause)) <= 0) return pid;
  waitpid(pid, nullptr, 0);
  throw CannotExecute(cause);
}

// /proc only offers candidates, since it may show another PID namespace. The kernel confirms each.
std::vector<pid_t> list_children() {
  std::vector<pid_t> children;
  const auto close_folder = [](DIR* folder) { closedir(folder); };
  const std::unique_ptr<DIR, decltype(close_folder)> processes(opendir("/proc"), close_folder);
  while (const dirent* entry = processes ? readdir(processes.get()) : nullptr) {
    const auto pid = static_cast<pid_t>(std::strtol(entry->d_name, nullptr, 10));
    if (pid > 0 && is_child(pid)) children.push_back(pid);
  }
  return children;
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

std::string describe_end(int wait_status) {
  if (WIFEXITED(wait_status)) return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
  return fmt::format("was killed by signal {} ({})", WTERMSIG(wait_status),
                     strsignal(WTERMSIG(wait_status)));
}

sigset_t catchable_signals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int signal : {SIGKILL, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT}) {
    sigdelset(&signals, signal);
  }
  return signals;
}

bool is_ignored(int signal) {
  struct sigaction action {};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace rdzv::cli
