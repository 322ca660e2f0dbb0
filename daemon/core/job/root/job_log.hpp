// The lines that a root logs as a job starts, is interrupted, resumes and ends. They hold no
// payload.
#pragma once

#include <string>

#include "daemon/core/net/surroundings.hpp"
#include "proto/roster.hpp"

namespace rdzv {

class JobLog {
 public:
  JobLog(const Surroundings& net, const mesh::JobName& name, const Roster& roster)
      : net_(net), name_(name), roster_(roster) {}

  // Each is logged only if it changes how the job stands.
  void run(mesh::Round round, const std::string& step);
  void interrupt(mesh::Round calls, const std::string& reason);
  // `failure` is null for a job that ends well.
  void end(mesh::Round calls, const Error* failure);

 private:
  enum class State : uint8_t { kNew, kRunning, kInterrupted, kEnded };

  std::string title() const;
  void log_stop(const char* outcome, mesh::Round calls, const std::string& reason) const;

  const Surroundings net_;
  const mesh::JobName& name_;
  const Roster& roster_;
  State state_ = State::kNew;
  std::string step_;  // of its first call
  Time started_;
};

}  // namespace rdzv
