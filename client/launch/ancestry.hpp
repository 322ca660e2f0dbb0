// Which of two launches is inside the other. Variables alone cannot say, since each launcher passes
// on those that it finds. The processes above this one can, where /proc shows them, since each
// keeps the variables with which it started.
#pragma once

#include <set>

#include "client/launch/launcher.hpp"

namespace rdzv {

struct Process {
  pid_t parent = 0;
  std::string command;      // the first word of its command line, or the title that it gave itself
  Environment environment;  // with no variables if it is another user's
  std::string arguments;    // the other words, each with a NUL before and after it
  Duration started{};       // by since_boot(); 0 if it is not known
};

constexpr pid_t kThisProcess = -1;

// Nothing for a process that cannot be seen, as from another PID namespace.
using ProcessTable = std::function<std::optional<Process>(pid_t)>;

std::optional<Process> read_process(pid_t pid);
std::string file_or_empty(const std::string& path);
Duration since_boot();

// The fields of a process's `stat`, from the third on, by their numbers in proc(5). They are empty
// if it cannot be seen.
class ProcessStat {
 public:
  explicit ProcessStat(pid_t pid);
  explicit operator bool() const { return !text_.empty(); }
  std::string field(size_t number) const;

 private:
  std::string text_;
};

// Whether the process runs the program of that name, from any folder.
bool runs(const Process& process, std::string_view program);

// Reads /proc only when it is first asked something. It must not outlive its arguments.
class Ancestry {
 public:
  Ancestry(const Environment& environment, const ProcessTable& processes)
      : environment_(environment), processes_(processes) {}

  // Whether `a` had set its variables before `b` set its own, for certain.
  bool came_before(const Launch& a, const Launch& b);
  // Whether the process that `b` started has the variables of `a`. Then `a` is outside `b`, unless
  // that process set them itself before an exec, as a script may and a launcher does not.
  bool started_with(const Launch& a, const Launch& b);
  bool is_outside(const Launch& a, const Launch& b) {
    return came_before(a, b) || (started_with(a, b) && !came_before(b, a));
  }
  // Whether a process above this one added that variable after every launcher had set its own.
  bool was_added_inside(const char* name);
  // Whether this is in a Slurm batch script, which has the launch from whoever submitted it.
  bool is_submitters(const Launch& launch);
  // Intel's mpiexec keeps an id that it inherits, and MPICH's passes it on.
  bool is_mpiexec_nested(const Launch& hydra);
  // Where MPICH's mpiexec listens to its proxies, which no other launch can meanwhile.
  std::string control_port(const Launch& hydra);
  Starts starts(const Launch& torchrun);
  // The variable, from the nearest process that has it.
  Given nearest(const char* name);

 private:
  struct Ancestor : Process {
    std::set<std::string> launches;  // by their fingerprints
  };

  const std::vector<Ancestor>& ancestors();
  std::optional<Process> slurm_task() const;

  const Environment& environment_;
  const ProcessTable& processes_;
  std::vector<Ancestor> ancestors_;  // this process, its parent, and so on
};

}  // namespace rdzv
