// Keeps the earlier roots of a job told where it is now, whenever they answer. A host that comes
// back from repair knows nothing, and its processes still name it as the root.
#pragma once

#include "daemon/core/job/root/root_parts.hpp"
#include "daemon/core/net/finder.hpp"

namespace rdzv {

class FormerRoots {
 public:
  // The name and the roster must outlive it.
  FormerRoots(const RootParts& parts, const mesh::JobName& name, const Roster& roster)
      : parts_(parts), name_(name), roster_(roster) {}

  // Whether this is the job that newcomers should go to.
  void set_current(bool current);
  void on_lost(mesh::DaemonId daemon);

 private:
  struct Former {
    std::unique_ptr<Finder> finder;
    mesh::DaemonId id = 0;
    Peers::Pin pin;
  };

  void search(size_t index);

  const RootParts parts_;
  const mesh::JobName& name_;
  const Roster& roster_;
  std::vector<Former> all_;  // empty unless it is current
};

}  // namespace rdzv
