#include "daemon/core/fleet/cancellations.hpp"

#include <fmt/core.h>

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
      joined_as(job.ranks[0].name),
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
  const Error why{
      RDZV_CANCELLED,
      fmt::format("cancelled by uid {} (pid {} on {}){}{}", asker.uid, asker.pid, asker.host,
                  request.reason.empty() ? "" : ": ", printable(request.reason))};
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
  if (parts_.history.cancellation(name, message.job)) return;
  for (const LiveJob& job : parts_.listing.live(name.uid)) {
    if (job.id == message.job && job.status.uid == name.uid && job.status.name == name.job) {
      evict(job, message.error);
    }
  }
}

void Cancellations::evict(const LiveJob& job, const Error& why) {
  const mesh::JobName name = job.name();
  const Error error{why.code,
                    fmt::format("{} was {}", job_title(job.status.name, ""), why.message)};
  if (job.id != 0) {
    parts_.history.record_cancellation(name, job.id, error.message);
    parts_.stores.cancel(name, job.id, error);
    const auto hosted = parts_.hosted.find(name.uid, job.id);
    if (hosted && hosted->secret() == digest_of(name.job)) hosted->fail_watches(error);
  }
  if (job.ranks.empty()) return;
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
