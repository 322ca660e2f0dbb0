#include "client/cli/job_status.hpp"

#include "common/json.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

// A huge job costs its user almost nothing to start, and root's status lists every user's jobs.
constexpr size_t kMostListed = 4096;

std::vector<Rank> first_ranks(const RankSet& set) {
  std::vector<Rank> ranks;
  for (const auto [first, count] : set.ranges()) {
    for (Rank i = 0; i < count && ranks.size() < kMostListed; i++) ranks.push_back(first + i);
  }
  return ranks;
}

std::string processes_json(const std::vector<RankProcess>& processes) {
  std::vector<std::string> all;
  all.reserve(processes.size());
  for (const auto [rank, pid] : processes) {
    all.push_back(json::object(
        {{"rank", std::to_string(rank)}, {"pid", pid == 0 ? "null" : std::to_string(pid)}}));
  }
  return json::array(all);
}

}  // namespace

const char* state_name(JobState state) {
  switch (state) {
    case JobState::kWaiting: return "waiting";
    case JobState::kExchanging: return "exchanging";
    case JobState::kIdle: return "idle";
    case JobState::kDone: return "done";
    case JobState::kFailed: return "failed";
  }
  return "unknown";
}

const char* protocol_name(const JobStatus& job) { return job.pairwise ? "pairwise" : "mesh"; }

std::string format_age(uint64_t age_ms) {
  const uint64_t seconds = age_ms / 1000;
  const uint64_t minutes = seconds / 60;
  const uint64_t hours = minutes / 60;
  if (seconds < 120) return std::to_string(seconds) + "s";
  if (minutes < 120) return std::to_string(minutes) + "m";
  return hours < 48 ? std::to_string(hours) + "h" : std::to_string(hours / 24) + "d";
}

std::string label_of(const JobStatus& job) {
  std::string label(job.name);
  if (!job.step.empty()) label.append(" (step ").append(job.step).append(")");
  return job.has_secret ? label + " (protected)" : label;
}

std::string no_jobs(const std::string& name) {
  return name.empty() ? "No jobs.\n" : "No job is named " + quote(name) + ".\n";
}

std::string or_dash(const std::string& text) { return text.empty() ? "-" : text; }

std::vector<std::pair<std::string_view, std::string>> json_members(const JobStatus& job) {
  return {{"name", json::string(job.name)},
          {"uid", std::to_string(job.uid)},
          {"protocol", json::string(protocol_name(job))},
          {"size", std::to_string(job.size)},
          {"root", json::string(job.root)},
          {"state", json::string(state_name(job.state))},
          {"age_ms", std::to_string(job.age_ms)},
          {"rounds", std::to_string(job.rounds)},
          {"local_ranks", json::numbers(job.local_ranks.list())},
          {"missing", json::numbers(first_ranks(job.missing))},
          {"missing_count", std::to_string(job.missing.count())},
          {"lost", json::object({{"died", json::numbers(first_ranks(job.lost.died))},
                                 {"left", json::numbers(first_ranks(job.lost.left))},
                                 {"host_lost", json::numbers(first_ranks(job.lost.host_lost))}})},
          {"detail", json::string(job.detail)},
          {"step", job.step.empty() ? "null" : json::string(job.step)},
          {"protected", job.has_secret ? "true" : "false"},
          {"processes", processes_json(job.processes)}};
}

}  // namespace rdzv::cli
