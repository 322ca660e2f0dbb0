// Has the local daemon refuse new jobs, and waits until it has none.
#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "client/cli/job_options.hpp"
#include "client/cli/job_status.hpp"
#include "client/cli/output.hpp"
#include "client/cli/query.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

struct DrainOptions : DaemonOptions {
  bool undo = false;
  bool wait_only = false;
  std::chrono::milliseconds timeout =
      std::chrono::duration_cast<std::chrono::milliseconds>(kLongestDuration);
};

bool is_idle(const StoreStatus& store) { return store.handles + store.hosts == 0; }

// Whether a restart would lose its keys, or the reboot that may follow a drain.
bool is_worth_waiting_for(const StoreStatus& store, const DrainOptions& options) {
  return store.keys > 0 && (!store.journaled || (!options.wait_only && !store.of_job));
}

// Of every user, whether it has ranks here or only its root. A store that is open counts as one.
uint64_t live_jobs(const DrainOptions& options) {
  const uint64_t open =
      Query(options.socket, local::GetMetrics{}).next<local::MetricsReply>().metrics.jobs;
  if (open != 0) return open;
  const Status status = Query(options.socket, local::GetStatus{}).next<local::StatusReply>().status;
  return std::ranges::count_if(status.stores, [&](const StoreStatus& store) {
    return is_idle(store) && is_worth_waiting_for(store, options);
  });
}

std::string title_of(const StoreStatus& store) {
  return fmt::format("{} {} (uid {})", store.of_job ? "the store of job" : "store",
                     quote(store.name), store.uid);
}

std::string describe_live_jobs(const DrainOptions& options, uint64_t count) {
  constexpr size_t kMostNamed = 8;
  const Status status = Query(options.socket, local::GetStatus{}).next<local::StatusReply>().status;
  std::vector<std::string> names;
  for (const StoreStatus& store : status.stores) {
    if (!is_idle(store)) names.push_back(title_of(store));
  }
  const auto has_ended = [](const JobStatus& job) { return job.state >= JobState::kDone; };
  for (const JobStatus& job : status.jobs) {
    if (!has_ended(job)) names.push_back(fmt::format("{} (uid {})", quote(job.name), job.uid));
  }
  for (const StoreStatus& store : status.stores) {
    if (is_idle(store) && (store.keys > 0 || store.of_job)) names.push_back(title_of(store));
  }
  for (const JobStatus& job : status.jobs) {
    if (has_ended(job)) names.push_back(fmt::format("{} (uid {})", quote(job.name), job.uid));
  }
  std::string text = fmt::format("{} job{}", count, count == 1 ? "" : "s");
  for (size_t i = 0; i < std::min<size_t>({count, names.size(), kMostNamed}); i++) {
    text += (i == 0 ? ": " : ", ") + names[i];
  }
  return text;
}

void set_draining(const DrainOptions& options, bool on) {
  Query(options.socket, local::Drain{on}).next<local::StatusReply>();
}

void wait_until_idle(const DrainOptions& options) {
  const Time deadline = monotonic_now() + options.timeout;
  for (uint64_t shown = 0, count = 0; (count = live_jobs(options)) != 0; shown = count) {
    if (monotonic_now() >= deadline) {
      throw Error(RDZV_TIMEOUT,
                  fmt::format("after {} the daemon still has {}{}",
                              format_duration(options.timeout), describe_live_jobs(options, count),
                              options.wait_only ? "" : ". It goes on refusing new ones"));
    }
    if (count != shown) say("waiting for " + describe_live_jobs(options, count));
    std::this_thread::sleep_for(std::min<Duration>(250ms, deadline - monotonic_now()));
  }
}

int drain(const DrainOptions& options) {
  if (options.undo && options.wait_only) {
    throw Error(RDZV_INVALID_ARGUMENT, "give --undo or --wait-only, not both");
  }
  if (!options.wait_only) set_draining(options, !options.undo);
  if (!options.undo) wait_until_idle(options);
  if (options.json) {
    print("{}\n");
  } else if (options.undo) {
    print("The daemon takes new jobs.\n");
  } else {
    print(options.wait_only ? "The daemon has no jobs.\n"
                            : "The daemon has no jobs, and takes none until it is restarted or "
                              "\"drain --undo\" is run.\n");
  }
  return 0;
}

void declare_drain(Parser& parser, DrainOptions& options) {
  parser.describe("Refuse new jobs on this host, and wait for the live ones to end",
                  "  rdma-rendezvous drain --timeout 1h\n  rdma-rendezvous drain --undo");
  parser.flag("--undo", "Take new jobs again", options.undo);
  parser.flag("--wait-only", "Wait for a moment with no job, but refuse none", options.wait_only);
  parser.duration({"--timeout", "DURATION", "How long to wait (default: for ever)"},
                  options.timeout);
  declare_daemon_options(parser, options);
}

const Registration kDrain("drain", declare_drain, drain);

}  // namespace
}  // namespace rdzv::cli
