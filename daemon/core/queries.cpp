#include "daemon/core/queries.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text.hpp"
#include "daemon/core/local/local_connection.hpp"
#include "daemon/core/report/wording.hpp"
#include "proto/version.hpp"

namespace rdzv {
namespace {

// A job with ranks here and its root here is listed once, with the root's fresher diagnosis.
template <class Key>
void take_roots_view(JobStatus& job, std::map<Key, JobStatus>& rooted, const Key& key) {
  auto same = rooted.extract(key);
  if (same) job.lost.merge(same.mapped().lost);
  if (!same || same.mapped().state != JobState::kWaiting) return;
  job.state = JobState::kWaiting;
  job.age_ms = same.mapped().age_ms;
  job.missing = std::move(same.mapped().missing);
  job.detail = std::move(same.mapped().detail);
}

void show_losses(JobStatus& job) {
  if (job.lost.empty() || job.state == JobState::kWaiting) return;
  job.missing.merge(job.lost.all());
  if (job.detail.empty()) job.detail = job.lost.text();
  if (!job.lost.died.empty() || !job.lost.host_lost.empty()) job.state = JobState::kFailed;
}

mesh::JobName name_of(const JobStatus& job) {
  return {job.uid, name_with_step(job.name, job.step)};
}

}  // namespace

void Queries::answer(const local::GetStatus& /*query*/, const SharedRequest& request) {
  const Self& self = from_.net.self;
  const Machine& machine = self.machine;
  request->reply(local::StatusReply{
      {self.name(), release(), self.id,
       static_cast<uint64_t>(to_ms(from_.net.scheduler.now() - started_)), machine.security,
       machine.key_ids, machine.listening, self.settings.default_root, machine.descriptor_limit,
       jobs(request->uid()), from_.peers.status(), self.settings.max_payload,
       from_.stores.status(request->uid()), self.draining, machine.restart_due}});
}

std::vector<JobStatus> Queries::jobs(Uid asker) {
  std::vector<JobStatus> all = from_.pairwise.status(asker);
  std::map<mesh::JobName, JobStatus> forming;
  for (JobStatus& job : from_.forming.status(asker)) forming.emplace(name_of(job), std::move(job));
  for (auto& [job, root] : from_.pending.status(asker)) {
    if (root == from_.net.self.id) take_roots_view(job, forming, name_of(job));
    all.push_back(std::move(job));
  }
  for (JobStatus& job : from_.newcomers.status(asker)) all.push_back(std::move(job));
  std::map<mesh::JobId, JobStatus> rooted = from_.coordinators.status(asker);
  from_.censuses.for_each(asker, [&](Census& census) {
    const auto [entry, added] = rooted.try_emplace(census.roster().id);
    if (added) entry->second = census.status();
    entry->second.lost = census.losses();
  });
  std::map<mesh::JobId, JobStatus> here = from_.jobs.status(asker);
  from_.attendances.for_each(asker, [&](mesh::JobId id, const Attendance& attendance) {
    if (attendance.has_calls() || !here.contains(id)) here[id] = attendance.status();
    here[id].lost = attendance.losses();
  });
  for (auto& [id, job] : here) {
    take_roots_view(job, rooted, id);
    all.push_back(std::move(job));
  }
  for (auto& [name, job] : forming) all.push_back(std::move(job));
  for (auto& [id, job] : rooted) all.push_back(std::move(job));
  for (JobStatus& job : all) show_losses(job);
  for (JobStatus& job : from_.history.ended(asker)) all.push_back(std::move(job));
  return all;
}

void Queries::answer(const local::GetPeers& query, const SharedRequest& request) {
  std::vector<std::string> keys;
  if (!query.job.empty()) keys.push_back(query.job);
  if (!query.network.empty()) keys.push_back(History::key_of(query.network));
  const std::optional<History::Exchange> found = from_.history.find(request->uid(), keys);
  if (!found) return request->decline(no_exchange(query, request->uid()));
  if (!found->table) {
    return request->decline(
        {RDZV_TOO_LARGE,
         fmt::format("the result of job {} was not kept, since it is over a quarter "
                     "of history-memory in the daemon's configuration",
                     quote(found->job.name))});
  }
  if (!request->reply(local::PeersReply{found->job, *found->placement})) return;
  from_.outcomes.send(request, found->table);
}

Error Queries::no_exchange(const local::GetPeers& query, Uid asker) {
  for (const JobStatus& job : jobs(asker)) {
    if (job.name != job_of(query.job) || job.state != JobState::kWaiting) continue;
    return {RDZV_NOT_FOUND, fmt::format("job {} has no endpoints yet, since it still waits: {}",
                                        quote(job.name), job.detail)};
  }
  const std::string which = !query.network.empty() ? " on that network"
                            : query.job.empty()    ? ""
                                                   : " in " + job_title(query.job);
  const Settings& settings = from_.net.self.settings;
  return {RDZV_NOT_FOUND,
          fmt::format("no rank of uid {} on {} has completed a plain exchange{} in the last {}. "
                      "\"rdma-rendezvous status\" lists the jobs",
                      asker, settings.name, which, format_duration(settings.history_time))};
}

void Queries::answer(const local::GetMetrics& /*query*/, const SharedRequest& request) {
  Metrics metrics = from_.net.io.metrics();
  const std::vector<LinkStatus> links = from_.peers.status();
  metrics.links = std::count_if(links.begin(), links.end(), [](auto& link) { return link.up; });
  metrics.clients = from_.clients();
  metrics.jobs = from_.ledger.jobs() - from_.stores.unused();
  // Without what it takes to ask, so that an idle daemon shows none.
  metrics.payload_memory = from_.ledger.memory() - LocalConnection::kIdleBytes;
  metrics.history_memory = from_.history.memory();
  metrics.resident_memory = from_.net.self.machine.resident_memory;
  metrics.log_lines_dropped = from_.net.self.machine.log_lines_dropped;
  request->reply(local::MetricsReply{std::move(metrics)});
}

void Queries::answer(local::Probe& query, const SharedRequest& request) {
  const size_t count = query.hosts.size();
  const auto valid = [](const HostPort& each) { return is_valid_host(each.host); };
  if (count > local::Probe::kMostHosts ||
      !std::all_of(query.hosts.begin(), query.hosts.end(), valid)) {
    return request->decline({RDZV_INVALID_ARGUMENT, "a probe needs at most 1024 valid hosts"});
  }
  if (auto error = from_.ledger.check_memory(request->uid(), (count + 1) * 1024)) {
    return request->decline(*error);
  }
  const std::pair key(request->connection(), from_.net.scheduler.next_serial());
  HostProbe::Plan plan{request->uid(), std::move(query.hosts), from_ms(query.timeout_ms), true};
  probes_[key] = std::make_unique<HostProbe>(from_.net, from_.ledger, std::move(plan),
                                             [this, key, count, request] {
                                               local::ProbeReply reply;
                                               for (size_t i = 0; i < count; i++)
                                                 reply.hosts.push_back(probes_.at(key)->status(i));
                                               request->reply(reply);
                                               probes_.erase(key);
                                             });
}

void Queries::drop_queries_of(Handle connection) {
  probes_.erase(probes_.lower_bound({connection, 0}), probes_.lower_bound({connection + 1, 0}));
}

}  // namespace rdzv
