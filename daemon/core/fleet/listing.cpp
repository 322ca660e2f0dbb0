#include "daemon/core/fleet/listing.hpp"

#include <algorithm>
#include <set>

namespace rdzv {
namespace {

// A job with ranks here and its root here is listed once, with the root's fresher diagnosis.
// Launches may share a name, so the one that lacks these ranks is not it.
template <class Key>
void take_roots_view(JobStatus& job, std::multimap<Key, JobStatus>& rooted, const Key& key) {
  auto [at, end] = rooted.equal_range(key);
  const auto& here = job.local_ranks.ranges();
  while (at != end && std::next(at) != end && !here.empty() &&
         at->second.missing.has(here[0].first))
    ++at;
  if (at == end) return;
  auto same = rooted.extract(at);
  job.lost.merge(same.mapped().lost);
  job.newcomers = std::move(same.mapped().newcomers);
  if (same.mapped().state != JobState::kWaiting) return;
  job.state = JobState::kWaiting;
  job.age_ms = same.mapped().age_ms;
  job.missing = std::move(same.mapped().missing);
  job.detail = std::move(same.mapped().detail);
}

void show_losses(JobStatus& job) {
  if (job.lost.empty() || job.state == JobState::kWaiting) return;
  job.missing.merge(job.lost.all());
  if (job.detail.empty()) job.detail = job.lost.text();
  if (job.lost.all() != job.lost.left.without(job.lost.evicted)) job.state = JobState::kFailed;
}

mesh::JobName name_of(const JobStatus& job) {
  return {job.uid, name_with_step(job.name, job.step)};
}

// Ranks can wait under one name at several steps.
bool waits_in(const LocalRank& rank, const JobStatus& job) {
  return rank.calling_since && rank.pairwise == job.pairwise &&
         (step_of(rank.name).empty() || step_of(rank.name) == job.step);
}

}  // namespace

std::vector<LiveJob> Listing::live(Uid asker) const {
  std::vector<LiveJob> all;
  add_unstarted(asker, all);
  add_started(asker, all);
  add_ranks(asker, all);
  return all;
}

void Listing::add_unstarted(Uid asker, std::vector<LiveJob>& all) const {
  for (JobStatus& job : from_.pairwise.status(asker)) all.push_back({std::move(job)});
  std::multimap<mesh::JobName, JobStatus> forming;
  for (JobStatus& job : from_.forming.status(asker)) forming.emplace(name_of(job), std::move(job));
  for (auto& [job, root] : from_.pending.status(asker)) {
    if (root == from_.self.id) take_roots_view(job, forming, name_of(job));
    all.push_back({std::move(job), 0, root});
  }
  for (JobStatus& job : from_.newcomers.status(asker)) all.push_back({std::move(job)});
  for (auto& [name, job] : forming) all.push_back({std::move(job), 0, from_.self.id});
}

void Listing::add_started(Uid asker, std::vector<LiveJob>& all) const {
  std::multimap<mesh::JobId, JobStatus> rooted;
  std::set<mesh::JobId> succeeded;
  from_.rooted.for_each(asker, [&](RootJob& job) {
    rooted.emplace(job.roster().id, job.status());
    if (!job.is_current()) succeeded.insert(job.roster().id);
  });
  from_.hosted.for_each(asker, [&](mesh::JobId id, const HostJob& job) {
    JobStatus status = job.status();
    status.lost = job.losses();
    take_roots_view(status, rooted, id);
    all.push_back(
        {std::move(status), id, job.root(), {}, job.has_successor() || succeeded.contains(id)});
  });
  for (auto& [id, job] : rooted) {
    all.push_back({std::move(job), id, from_.self.id, {}, succeeded.contains(id)});
  }
}

void Listing::add_ranks(Uid asker, std::vector<LiveJob>& all) const {
  std::map<Key, std::multimap<Rank, LocalRank>> by_job;
  for (const auto& [handle, connection] : from_.connections) {
    if (!may_see(asker, connection.uid())) continue;
    if (const std::optional<LocalRank> rank = connection.rank()) {
      by_job[key_of(connection.uid(), *rank)].emplace(rank->member.rank, *rank);
    }
  }
  for (LiveJob& job : all) {
    JobStatus& status = job.status;
    const auto found = by_job.find({status.uid, job.id, job.id == 0 ? job_of(status.name) : ""});
    if (found == by_job.end()) continue;
    for (const auto [first, count] : status.local_ranks.ranges()) {
      const auto end = found->second.lower_bound(first + count);
      for (auto at = found->second.lower_bound(first); at != end; ++at) {
        const LocalRank& rank = at->second;
        if (job.id == 0 && !waits_in(rank, status)) continue;
        if (digest_of(rank.name) != digest_of(status.name)) continue;
        job.ranks.push_back(rank);
        status.processes.push_back({rank.member.rank, rank.member.pid});
      }
    }
    std::ranges::stable_sort(status.processes, {}, &RankProcess::rank);
  }
}

Listing::Key Listing::key_of(Uid uid, const LocalRank& rank) const {
  if (const HostJob* job = from_.hosted.of(rank.member.id)) return {uid, job->id(), ""};
  return {uid, 0, job_of(rank.name)};
}

std::vector<JobStatus> Listing::shown(Uid asker) const {
  std::vector<JobStatus> all;
  for (LiveJob& job : live(asker)) show_losses(all.emplace_back(std::move(job.status)));
  for (JobStatus& job : from_.history.ended(asker)) all.push_back(std::move(job));
  for (JobStatus& job : all) {
    hide_secret(job);
    if (job.size != 0) continue;
    job.local_ranks = {};  // a newcomer that has no rank yet
    job.processes.clear();
  }
  return all;
}

Listing::Waits Listing::waits() const {
  std::set<Key> jobs;
  std::optional<Time> oldest;
  for (const auto& [handle, connection] : from_.connections) {
    const std::optional<LocalRank> rank = connection.rank();
    if (!rank || !rank->calling_since) continue;
    jobs.insert(key_of(connection.uid(), *rank));
    oldest = std::min(oldest.value_or(Time::max()), *rank->calling_since);
  }
  return {jobs.size(), oldest};
}

}  // namespace rdzv
