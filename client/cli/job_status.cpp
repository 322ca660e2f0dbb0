#include "client/cli/job_status.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "client/verbs/fields.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

// A huge job costs its user almost nothing to start, and root's status lists every user's jobs.
constexpr size_t kMostListed = 4096;
// --json has them all.
constexpr size_t kMostNewcomersShown = 8;

std::vector<Rank> first_ranks(const RankSet& set) {
  std::vector<Rank> ranks;
  for (const auto [first, count] : set.ranges()) {
    for (Rank i = 0; i < count && ranks.size() < kMostListed; i++) ranks.push_back(first + i);
  }
  return ranks;
}

std::string pid_json(uint64_t pid) { return pid == 0 ? "null" : std::to_string(pid); }

std::string process_json(const RankProcess& process) {
  return json::object({{"rank", std::to_string(process.rank)}, {"pid", pid_json(process.pid)}});
}

std::string newcomer_json(const Newcomer& newcomer) {
  const auto& [host, pid, rank] = newcomer;
  return json::object({{"host", json::string(host)},
                       {"pid", pid_json(pid)},
                       {"rank", rank ? std::to_string(*rank) : "null"}});
}

std::string losses_json(const Losses& lost) {
  return json::object({{"died", json::numbers(first_ranks(lost.died))},
                       {"left", json::numbers(first_ranks(lost.left.without(lost.evicted)))},
                       {"host_lost", json::numbers(first_ranks(lost.host_lost))},
                       {"evicted", json::numbers(first_ranks(lost.evicted))}});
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

std::string size_of(const JobStatus& job) { return job.size == 0 ? "-" : std::to_string(job.size); }

std::string detail_of(const JobStatus& job) {
  if (job.newcomers.empty()) return job.detail;
  std::string text = job.detail + (job.detail.empty() ? "" : "; ") + "waiting to join:";
  for (size_t i = 0; i < std::min(job.newcomers.size(), kMostNewcomersShown); i++) {
    const auto& [host, pid, rank] = job.newcomers[i];
    text += fmt::format("{} pid {} on {}", i == 0 ? "" : ",", pid == 0 ? "?" : std::to_string(pid),
                        host);
    if (rank) text += fmt::format(" as rank {}", *rank);
  }
  if (job.newcomers.size() <= kMostNewcomersShown) return text;
  return fmt::format("{} and {} more", text, job.newcomers.size() - kMostNewcomersShown);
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
          {"lost", losses_json(job.lost)},
          {"detail", json::string(job.detail)},
          {"step", job.step.empty() ? "null" : json::string(job.step)},
          {"protected", job.has_secret ? "true" : "false"},
          {"processes", verbs::fields::array_of(job.processes, process_json)},
          {"newcomers", verbs::fields::array_of(job.newcomers, newcomer_json)}};
}

}  // namespace rdzv::cli
