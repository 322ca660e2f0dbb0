#include "daemon/core/report/wording.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/text.hpp"

namespace rdzv {

std::string job_title(std::string_view job, std::string_view step) {
  return fmt::format("job {}{}", quote(public_name(job)),
                     step.empty() ? "" : " at step " + quote(step));
}

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string some_of(const std::vector<std::string>& names, size_t most) {
  const auto end = names.begin() + std::min(most, names.size());
  return fmt::format("{}{}", fmt::join(names.begin(), end, ", "),
                     end == names.end() ? "" : fmt::format(" and {} more", names.end() - end));
}

std::string ranks_on(const RankSet& ranks, const std::vector<std::string>& hosts) {
  return hosts.empty() ? ranks.text() : fmt::format("{} ({})", ranks.text(), some_of(hosts, 16));
}

std::string loss_report(const mesh::JobName& name, const Losses& losses) {
  return fmt::format("job {} (uid {}) has lost members: {}", quote(public_name(name.job)), name.uid,
                     losses.text());
}

Error wrong_secret() {
  return {RDZV_DENIED, "the job of that id does not have this rank's secret"};
}

const char* departure_text(mesh::Departure departure) {
  switch (departure) {
    case mesh::Departure::kDied: return "died, or exited without leaving";
    case mesh::Departure::kCancelled: return "cancelled";
    case mesh::Departure::kTimedOut: return "timed out waiting";
    case mesh::Departure::kDaemonStopped: return "left because the daemon there was stopped";
    case mesh::Departure::kLeft: break;
  }
  return "left";
}

}  // namespace rdzv
