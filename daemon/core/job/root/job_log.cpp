#include "daemon/core/job/root/job_log.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "daemon/core/report/wording.hpp"

namespace rdzv {
namespace {
constexpr size_t kMostHostsLogged = 8;
}

void JobLog::run(mesh::Round round, const std::string& step) {
  if (state_ == State::kRunning || state_ == State::kEnded) return;
  const bool starts = state_ == State::kNew && round == 0;
  if (state_ == State::kNew) started_ = net_.scheduler.now();
  if (starts) step_ = step;
  state_ = State::kRunning;
  const size_t count = roster_.hosts.size();
  const size_t named = std::min(count, kMostHostsLogged);
  std::string hosts;
  for (size_t host = 0; host < named; host++) {
    hosts += (host == 0 ? "" : ", ") + roster_.hosts[host].daemon.name;
  }
  if (named < count) hosts += fmt::format(" and {} more", count - named);
  net_.io.log(LogLevel::kInfo, kJobTopic,
              fmt::format("{} {}: {} on {}", title(), starts ? "started" : "resumed",
                          counted(roster_.size, "rank"), hosts));
}

void JobLog::interrupt(mesh::Round calls, const std::string& reason) {
  if (state_ != State::kRunning) return;
  state_ = State::kInterrupted;
  log_stop("was interrupted", calls, reason);
}

void JobLog::end(mesh::Round calls, const Error* failure) {
  if (state_ == State::kRunning || state_ == State::kInterrupted) {
    log_stop(failure != nullptr ? "failed" : "ended", calls,
             failure != nullptr ? failure->message : "");
  }
  state_ = State::kEnded;
}

// Jobs can share a name, so the id pairs a start with its end.
std::string JobLog::title() const {
  return fmt::format("{} (uid {}, id {:016x})", job_title(name_.job, step_), name_.uid, roster_.id);
}

void JobLog::log_stop(const char* outcome, mesh::Round calls, const std::string& reason) const {
  net_.io.log(LogLevel::kInfo, kJobTopic,
              fmt::format("{} {} after {:.3f}s and {}{}{}", title(), outcome,
                          static_cast<double>(to_ms(net_.scheduler.now() - started_)) / 1000,
                          counted(calls, "call"), reason.empty() ? "" : ": ", reason));
}

}  // namespace rdzv
