// What /proc shows of the processes above this one. Each keeps the variables with which it started,
// which tells in what order several launchers set theirs.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "client/launch/environment.hpp"

namespace rdzv {

struct Process {
  pid_t parent = 0;
  std::string command;      // the first word of its command line, or the title that it gave itself
  Environment environment;  // with no variables if it is another user's
};

constexpr pid_t kThisProcess = -1;

// Nothing for a process that cannot be seen, as from another PID namespace.
using ProcessTable = std::function<std::optional<Process>(pid_t)>;

std::optional<Process> read_process(pid_t pid);
std::string file_or_empty(const std::string& path);

// This process, its parent, and so on as far as they can be seen.
std::vector<Process> list_ancestry(const ProcessTable& processes);

// Whether the process runs the program of that name, from any folder.
bool runs(const Process& process, std::string_view program);

}  // namespace rdzv
