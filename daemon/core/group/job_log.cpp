#include "daemon/core/group/job_log.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "daemon/core/report/wording.hpp"

namespace rdzv {
namespace {

constexpr size_t kMostHostsLogged = 8;

// Jobs can share a name, so the id pairs a start with its end.
std::string log_title(const View& view) {
  return fmt::format("{} (uid {}, id {:016x})", job_title(view.name.job), view.name.uid,
                     view.job());
}

}  // namespace

void log_start(Io& io, const View& view) {
  const size_t named = std::min(view.hosts.size(), kMostHostsLogged);
  std::string hosts;
  for (size_t host = 0; host < named; host++) {
    hosts += (host == 0 ? "" : ", ") + view.hosts[host].daemon.name;
  }
  if (named < view.hosts.size()) hosts += fmt::format(" and {} more", view.hosts.size() - named);
  io.log(LogLevel::kInfo, kJobTopic,
         fmt::format("{} {}: {} on {}", log_title(view),
                     view.resumed_from.value_or(0) == 0 ? "started" : "resumed",
                     counted(view.size(), "rank"), hosts));
}

void log_end(Io& io, const View& view, const mesh::End& end, bool failed, Duration age) {
  const char* outcome = end.sequel != mesh::Sequel::kNone ? "was interrupted"
                        : failed                          ? "failed"
                                                          : "ended";
  io.log(LogLevel::kInfo, kJobTopic,
         fmt::format("{} {} after {:.3f}s and {}{}", log_title(view), outcome,
                     static_cast<double>(to_ms(age)) / 1000,
                     counted(view.call_number(end.round) - 1, "call"),
                     failed ? ": " + end.error.message : ""));
}

}  // namespace rdzv
