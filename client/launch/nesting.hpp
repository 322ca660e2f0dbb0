// Which of two launches is inside the other. Variables alone cannot say, since each launcher passes
// on those that it finds. The processes above this one can, where /proc shows them.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "client/launch/ancestry.hpp"
#include "client/launch/launcher.hpp"

namespace rdzv {

// Reads /proc only when it is first asked something. It must not outlive its arguments.
class Nesting {
 public:
  Nesting(const Environment& environment, const ProcessTable& processes)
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

  // Intel's mpiexec keeps an id that it inherits, so one inside another has no id of its own.
  bool inherited_its_name(const Launch& hydra);

 private:
  using Fingerprints = std::set<std::string>;

  void read_ancestry();
  Fingerprints seen_by_task_of(const Launch& launch);

  const Environment& environment_;
  const ProcessTable& processes_;
  bool has_read_ = false;
  std::vector<Process> ancestry_;
  std::vector<Fingerprints> seen_;  // by each process of the ancestry, when it started
};

}  // namespace rdzv
