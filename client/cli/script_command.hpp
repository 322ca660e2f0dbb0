// Keeps the commands of a script apart when they have no step. Each is a job of its own under the
// same name, so after a failure one rank's next command could meet another's last.
//
// So each rank's commands are counted. One that repeats the last, which failed, keeps its number.
// The count is kept here and not by the daemon, which a command may never reach.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "client/cli/command_counts.hpp"
#include "client/cli/job_options.hpp"

namespace rdzv::cli {

// From its start the command counts as failed, as it may be killed. Everything here throws Error.
class ScriptCommand {
 public:
  // `what` is the kind of command. It is counted before its payload is read, which may fail.
  ScriptCommand(const JobOptions& options, std::string_view what);

  rdma_rendezvous::Job join(std::string_view payload);
  // Once its output is written.
  void succeed();

 private:
  void take_number(uint64_t command);

  const JobOptions& options_;
  std::string what_;
  std::optional<CommandCounts> counts_;  // nothing if the command is not counted
  CommandCounts::Count last_;
  CommandCounts::Count own_;
};

}  // namespace rdzv::cli
