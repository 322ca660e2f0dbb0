// Starting and finding this process's children.
#pragma once

#include <sys/types.h>

#include <array>
#include <csignal>
#include <string>
#include <system_error>
#include <vector>

namespace rdzv::cli {

struct Child {
  std::vector<std::string> command;  // its first word is looked up in PATH
  std::vector<std::string> unset;    // variables
  std::vector<std::pair<std::string, std::string>> set;
  bool gets_input = false;  // otherwise it reads /dev/null
  sigset_t blocked{};
  // With a session of its own, a signal to its group reaches what it starts, and nothing else.
  bool own_session = true;
  int inherited = -1;  // a descriptor that it keeps, although that is marked close-on-exec
  int input = -1;      // its standard input, in place of either of those
  std::array<int, 2> output{-1, -1};  // its standard output and error, if they are not ours
};

// Marks the RDMA_RENDEZVOUS_* variables that it is given as this launch's.
void mark_variables(Child& child);

// As getenv would give it in the child.
const char* variable_of(const Child& child, const char* name);

struct CannotExecute : std::system_error {
  explicit CannotExecute(int cause) : std::system_error(cause, std::generic_category()) {}
  // As a shell reports it.
  int status() const { return code() == std::errc::no_such_file_or_directory ? 127 : 126; }
};

// The child dies with this process. Throws CannotExecute, or Error if there is no process to be
// had.
pid_t spawn(const Child& child);

// Those that have not been reaped, adopted ones included. Empty if /proc does not tell.
std::vector<pid_t> list_children();

// As a shell reports a wait status.
int shell_status(int wait_status);
// Such as "exited with status 1".
std::string describe_end(int wait_status);

// All that a process can catch, but those that stop and continue it.
sigset_t catchable_signals();

// A signal that we were started ignoring, as under nohup, stays ignored.
bool is_ignored(int signal);

}  // namespace rdzv::cli
