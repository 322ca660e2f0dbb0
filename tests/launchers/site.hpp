// A model of a cluster's processes, and of what each launcher does to their variables.
#pragma once

#include <deque>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "client/launch/ancestry.hpp"

namespace rdzv::test {

using Variables = std::map<std::string, std::string>;

// It must not outlive them.
Environment environment_of(const Variables& variables);

enum class Starter {
  kSrun,
  kFlux,
  kPals,
  kMpich,
  kIntel,
  kOpenMpi,
  kHorovod,
  kRun,
  kTorchrun,        // in each process, on that host
  kWorkers,         // a script does that, and sets RANK
  kLightning,       // the same with no RANK
  kJointTorchrun,   // one launch, of which each process is a node
  kJointWorkers,    //
  kJointLightning,  //
  kCopy,            // no launch: a script copies the rank and size to RANK and WORLD_SIZE
  // These come last in a nesting.
  kUnknown,  // a launcher that has variables of its own
  kSpawn,    // each process sets a master, and gives "argument RANK" and "argument SIZE"
  kSpawnWithNoMaster,
};

const char* name_of(Starter starter);

struct ModelProcess {
  pid_t parent = 0;
  std::string command;
  std::string host;
  Variables variables;
};

// The processes of one launch, by rank.
using Group = std::vector<pid_t>;

class Site {
 public:
  explicit Site(std::mt19937& random) : random_(random) {}

  // A shell that no launcher started.
  pid_t log_in(const Variables& variables = {});
  // Every process of `group` runs `starter` for `size` ranks. Returns the launches that result.
  std::vector<Group> start(Starter starter, const Group& group, uint32_t size, uint32_t hosts);

  const ModelProcess& at(pid_t pid) const { return processes_.at(pid - 1); }
  Environment environment_of(pid_t pid) const;
  // What /proc shows to that process.
  ProcessTable table_for(pid_t self) const;

 private:
  pid_t add(ModelProcess process);
  pid_t fork(pid_t parent, const std::string& command, const Variables& settings = {});
  Group launch(Starter starter, pid_t from, uint32_t size, uint32_t hosts);
  Group start_workers(Starter starter, const Group& nodes, uint32_t each, const std::string& port);
  std::string unique() { return std::to_string(++last_id_); }

  std::mt19937& random_;
  std::deque<ModelProcess> processes_;
  unsigned last_id_ = 100;
};

}  // namespace rdzv::test
