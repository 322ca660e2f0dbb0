#include "client/cli/fleet_status.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "client/cli/job_status.hpp"
#include "client/cli/output.hpp"
#include "client/cli/store_status.hpp"

namespace rdzv::cli {
namespace {

using Answers = std::vector<HostAnswer<local::StatusReply>>;

// --json has them all.
constexpr size_t kMostPidsShown = 16;

void print_hosts(const Answers& answers) {
  std::vector<std::vector<std::string>> rows{{"HOST", "STATE", "RELEASE", "UP", "KEY", "DETAIL"}};
  for (const auto& [host, error, reply] : answers) {
    const Status& status = reply.status;
    if (error) {
      rows.push_back({host, "unknown", "-", "-", "-", error->message});
      continue;
    }
    rows.push_back({host, status.draining ? "draining" : "ok", status.release,
                    format_age(status.uptime_ms), status.key_ids.empty() ? "-" : status.key_ids[0],
                    status.restart_due.empty() ? "" : "a restart is due: " + status.restart_due});
  }
  print_table(std::move(rows));
}

// "0:4711,1:4712"
std::string list_pids(const std::vector<RankProcess>& processes) {
  std::string text;
  for (size_t i = 0; i < std::min(processes.size(), kMostPidsShown); i++) {
    const auto [rank, pid] = processes[i];
    text += fmt::format("{}{}:{}", i == 0 ? "" : ",", rank, pid == 0 ? "?" : std::to_string(pid));
  }
  return processes.size() > kMostPidsShown ? text + ",..." : text;
}

void print_jobs_by_host(const Answers& answers, const std::string& name) {
  struct Row {
    const JobStatus* job;
    const std::string* host;
  };
  std::vector<Row> all;
  for (const auto& answer : answers) {
    for (const JobStatus& job : answer.reply.status.jobs) all.push_back({&job, &answer.host});
  }
  if (all.empty()) return print(no_jobs(name));
  std::ranges::stable_sort(all, {}, [](const Row& row) {
    return std::tie(row.job->name, row.job->uid, row.job->has_secret);
  });
  std::vector<std::vector<std::string>> rows{
      {"JOB", "UID", "HOST", "SIZE", "STATE", "AGE", "ROUNDS", "RANK:PID", "MISSING", "DETAIL"}};
  for (const auto [job, host] : all) {
    rows.push_back({label_of(*job), std::to_string(job->uid), *host, size_of(*job),
                    state_name(job->state), format_age(job->age_ms), std::to_string(job->rounds),
                    or_dash(list_pids(job->processes)), or_dash(job->missing.numbers()),
                    detail_of(*job)});
  }
  print_table(std::move(rows));
}

// Only a store's root knows its keys and hosts, so that is the one row for it.
std::vector<StoreStatus> stores_at_their_roots(const Answers& answers) {
  std::vector<StoreStatus> stores;
  for (const auto& answer : answers) {
    std::ranges::copy_if(answer.reply.status.stores, std::back_inserter(stores),
                         &StoreStatus::rooted);
  }
  return stores;
}

}  // namespace

void print_fleet(const Answers& answers, const std::string& name) {
  print_hosts(answers);
  print("\n");
  print_stores(stores_at_their_roots(answers));
  print_jobs_by_host(answers, name);
}

}  // namespace rdzv::cli
