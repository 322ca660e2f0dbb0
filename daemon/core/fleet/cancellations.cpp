#include "daemon/core/fleet/cancellations.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text.hpp"
#include "daemon/core/report/wording.hpp"

namespace rdzv {
namespace {

local::Reply refusal(rdzv_code code, std::string text) {
  return local::Failure{{code, std::move(text)}, true};
}

// Root may end a job whose secret it does not have, since that shows it no endpoint.
bool is_meant(const JobStatus& job, const Asker& asker, const local::Cancel& request) {
  if (job.uid != request.uid || public_name(job.name) != public_name(request.job)) return false;
  const std::string_view digest = digest_of(request.job);
  return digest == digest_of(job.name) || (digest.empty() && asker.uid == 0);
}

}  // namespace

Cancellations::Eviction::Eviction(Cancellations& all, uint64_t serial, const LiveJob& job,
                                  Error why)
    : status(job.status),
      id(job.id),
      joined_as(job.ranks.empty() ? job.name().job : job.ranks[0].name),
      error(std::move(why)),
      charge(all.parts_.ledger, status.uid),
      task(all.parts_.net.scheduler, status.uid,
           [&all, serial] { all.continue_eviction(serial); }) {
  status.state = JobState::kFailed;
  status.detail = error.message;
  status.missing = {};
  status.processes = std::vector<RankProcess>();
  ranks.reserve(job.ranks.size());
  for (const LocalRank& rank : job.ranks) ranks.emplace_back(rank.connection, rank.member.id);
  charge.set(2 * (sizeof(Eviction) + joined_as.size() + footprint(error)) + status.root.size() +
             status.step.size() + status.lost.footprint() + 32 * ranks.size());
  task.start(0s);
}

local::Reply Cancellations::cancel(const Asker& asker, const local::Cancel& request) {
  if (!may_see(asker.uid, request.uid)) {
    return refusal(RDZV_DENIED, "only root may cancel another user's job");
  }
  if (request.reason.size() > local::Cancel::kLongestReason) {
    return refusal(RDZV_TOO_LARGE,
                   fmt::format("a reason has at most {} bytes", local::Cancel::kLongestReason));
  }
  const std::string by =
      fmt::format(" by uid {} (pid {} on {}){}{}", asker.uid, asker.pid, asker.host,
                  request.reason.empty() ? "" : ": ", printable(request.reason));
  if (!request.ranks.empty()) return evict_ranks(asker, request, by);
  const Error why{RDZV_CANCELLED, "cancelled" + by};
  local::Cancelled reply;
  for (LiveJob& job : parts_.listing.live(request.uid)) {
    if (!is_meant(job.status, asker, request)) continue;
    job.status.detail = tell_root(job, why);
    evict(job, why);
    hide_secret(reply.jobs.emplace_back(std::move(job.status)));
  }
  if (!reply.jobs.empty()) {
    parts_.net.io.log(
        LogLevel::kInfo, kJobTopic,
        fmt::format("{} (uid {}) was {}", job_title(request.job, ""), request.uid, why.message));
  }
  return reply;
}

// Only the root can do it. A job and its successor have one name, but number their ranks apart.
local::Reply Cancellations::evict_ranks(const Asker& asker, const local::Cancel& request,
                                        const std::string& by) {
  std::vector<LiveJob> jobs = parts_.listing.live(request.uid);
  std::erase_if(jobs, [&](const LiveJob& job) { return !is_meant(job.status, asker, request); });
  if (jobs.empty()) return local::Cancelled{};
  const std::string title = job_title(request.job, "");
  if (std::ranges::all_of(jobs, [](const LiveJob& job) { return job.id == 0; })) {
    return refusal(RDZV_INVALID_ARGUMENT,
                   fmt::format("{} {}, so only all of it can be cancelled", title,
                               jobs[0].status.pairwise ? "is pairwise" : "has not started"));
  }
  std::erase_if(jobs, [](const LiveJob& job) { return job.id == 0 || job.has_successor; });
  if (jobs.empty()) return local::Cancelled{};
  if (jobs.size() > 1) {
    return refusal(
        RDZV_INVALID_ARGUMENT,
        fmt::format("{} running jobs have the name of {}, so it is not clear whose {} is "
                    "meant",
                    jobs.size(), title, request.ranks.text()));
  }
  LiveJob& job = jobs[0];
  if (!request.ranks.is_within(job.status.size)) {
    return refusal(RDZV_INVALID_RANK,
                   fmt::format("{} has only the ranks 0 to {}", title, job.status.size - 1));
  }
  const std::string problem = tell_root(job, {RDZV_EVICTED, by, request.ranks});
  if (!problem.empty()) {
    return refusal(RDZV_PEER_FAILED, fmt::format("{} of {} may not have been evicted: {}",
                                                 request.ranks.text(), title, problem));
  }
  parts_.net.io.log(
      LogLevel::kInfo, kJobTopic,
      fmt::format("{} (uid {}) had {} evicted{}", title, request.uid, request.ranks.text(), by));
  job.status.detail.clear();
  hide_secret(job.status);
  return local::Cancelled{{std::move(job.status)}};
}

void Cancellations::expel(MemberId member, const Error& why) {
  for (auto& [handle, connection] : parts_.connections) connection.evict(member, why);
}

std::string Cancellations::tell_root(const LiveJob& job, const Error& why) {
  if (job.status.pairwise) return "a pairwise job has no root to tell its other hosts";
  Peers& peers = parts_.peers;
  if (!peers.knows(job.root)) return "its root has not been reached";
  peers.send(job.root, job.status.uid, mesh::Cancel{job.name(), job.id, why});
  const std::string problem = peers.problem(job.root);
  return problem.empty() ? "" : "its root is out of reach: " + problem;
}

void Cancellations::handle(mesh::DaemonId /*from*/, const mesh::Evict& message) {
  const mesh::JobName& name = message.name;
  const auto hosted = parts_.hosted.find(name.uid, message.job);
  if (hosted && hosted->is_cancelled()) return;
  for (const LiveJob& job : parts_.listing.live(name.uid)) {
    if (job.id == message.job && job.status.uid == name.uid && job.status.name == name.job) {
      evict(job, message.error);
    }
  }
}

void Cancellations::evict(const LiveJob& job, const Error& why) {
  const mesh::JobName name = job.name();
  const Error error = error_for_cancelled(job.status.name, why);
  if (job.id != 0) {
    const auto hosted = parts_.hosted.find(name.uid, job.id);
    const bool is_here = hosted && hosted->secret() == digest_of(name.job);
    parts_.bans.add(name, job.id, {RDZV_CANCELLED, why.message},
                    is_here ? hosted->cancel(error) : std::vector<ProcessId>());
    parts_.stores.cancel(name, job.id, error);
  }
  if (job.status.processes.empty()) return;
  const uint64_t serial = parts_.net.scheduler.next_serial();
  evictions_.try_emplace(serial, *this, serial, job, error);
}

void Cancellations::continue_eviction(uint64_t serial) {
  Eviction& eviction = evictions_.at(serial);
  for (; !eviction.ranks.empty(); eviction.ranks.pop_back()) {
    if (eviction.task.tired()) return eviction.task.start(0s);
    eviction.task.spend(4 * kEffortPerMessage);
    const auto [handle, member] = eviction.ranks.back();
    const auto connection = parts_.connections.find(handle);
    if (connection != parts_.connections.end()) connection->second.evict(member, eviction.error);
  }
  // The job's own record says only that its ranks have left.
  if (!eviction.status.pairwise) {
    parts_.history.record_end(eviction.joined_as, std::move(eviction.status), eviction.id);
  }
  evictions_.erase(serial);
}

}  // namespace rdzv
