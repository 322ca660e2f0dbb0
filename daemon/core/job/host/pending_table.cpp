#include "daemon/core/job/host/pending_table.hpp"

#include <algorithm>

#include "daemon/core/job/common/rules.hpp"
#include "daemon/core/job/host/tree.hpp"

namespace rdzv {

mesh::JobName PendingTable::name_of(const local::PackedJoinMesh& join, const Call& call) {
  const std::string& job = join.member.job;
  return {call.uid(),
          call.step().empty() ? job : name_with_step(std::string(job_of(job)), call.step())};
}

bool PendingTable::has(const mesh::JobName& name) const {
  const auto found = jobs_.lower_bound({name, ""});
  return found != jobs_.end() && found->first.first == name;
}

void PendingTable::admit(const local::PackedJoinMesh& join, OwnedCall call) {
  const BasicMeshRank<Bytes>& rank = join.member;
  const bool by_default = has_default_root(rank);
  const HostPort& root = by_default ? parts_.self.settings.default_root : rank.root;
  const Key key{name_of(join, *call), root.text() + ' ' + rank.evidence};
  auto found = jobs_.find(key);
  if (found == jobs_.end()) {
    std::string counts_as = quota_key(key.first);
    if (has(key.first)) counts_as += key.second;
    if (auto error = parts_.ledger.check_job(call->uid(), counts_as)) return call->fail(*error);
    PendingJob::Setup setup{
        key.first,
        rank.evidence,
        root,
        by_default,
        std::move(counts_as),
        through_ancestors(tunnels_, parts_.self, call->uid(), rank, root, call->timeout()),
        tree_of(rank.placement, rank.size),
        [this, key] { drop_if_empty(key); }};
    auto job = std::make_unique<PendingJob>(parts_, routes_, near_misses_, std::move(setup));
    found = jobs_.emplace(key, std::move(job)).first;
  }
  job_of_[call->member().id] = found->second;
  found->second->add(join, std::move(call), expected_here(join));
}

uint32_t PendingTable::expected_here(const local::PackedJoinMesh& join) const {
  if (join.local_size != 0) return join.local_size;
  const bool alike = join.member.size == latest_.size && latest_.ranks.has(join.member.rank);
  return alike ? latest_.ranks.count() : 1;
}

void PendingTable::leave(MemberId member, mesh::Departure departure) {
  const auto entry = job_of_.extract(member);
  if (const auto job = entry ? entry.mapped().lock() : nullptr) job->leave(member, departure);
}

PendingTable::Handover PendingTable::release(mesh::DaemonId root, const mesh::Start& start) {
  Handover handover{{parts_.peers.name_of(root)}};
  const std::vector<PendingJob*> jobs = find(start.name, root);
  if (!jobs.empty()) handover = {jobs.back()->root_label(), {}, jobs.back()->tree()};
  for (const mesh::Seat& seat : start.seats) {
    for (PendingJob* job : jobs) {
      OwnedCall call = job->release(seat);
      if (!call) continue;
      job_of_.erase(call->member().id);
      handover.calls.push_back(std::move(call));
      break;
    }
  }
  std::vector<Rank> ranks;
  ranks.reserve(start.seats.size());
  for (const mesh::Seat& seat : start.seats) ranks.push_back(seat.rank);
  latest_ = {start.size, RankSet(ranks)};
  return handover;
}

void PendingTable::handle(mesh::DaemonId from, const mesh::Refuse& message) {
  for (PendingJob* job : find(message.name, from)) job->on_refuse(message);
}

void PendingTable::handle(mesh::DaemonId from, const mesh::Challenge& message) {
  parts_.peers.send(from, message.name.uid, mesh::Vouch{message.name, message.seat});
}

void PendingTable::handle(mesh::DaemonId from, const mesh::WantPlacement& message) {
  if (parts_.peers.congested(from)) return;  // the root asks again
  for (const PendingJob* job : find(message.name, from)) {
    if (job->placement().empty() || !job->is_meant(message.name)) continue;
    return parts_.peers.send(from, message.name.uid,
                             mesh::Expect{job->full_name(), job->placement()});
  }
}

void PendingTable::handle(mesh::DaemonId from, const mesh::Report& message) {
  for (PendingJob* job : find(message.name, from)) {
    if (job->is_meant(message.name)) job->on_report(message);
  }
}

void PendingTable::on_lost(const PeerLoss& loss) {
  for (const auto& [key, job] : jobs_) {
    if (job->root() == loss.peer) job->on_root_lost();
  }
}

std::vector<std::pair<JobStatus, mesh::DaemonId>> PendingTable::status(Uid asker) const {
  std::vector<std::pair<JobStatus, mesh::DaemonId>> all;
  for (const auto& [key, job] : jobs_) {
    if (may_see(asker, key.first.uid)) all.emplace_back(job->status(), job->root());
  }
  return all;
}

std::vector<PendingJob*> PendingTable::find(const mesh::JobName& name, mesh::DaemonId root) const {
  std::vector<PendingJob*> found;
  for (auto at = jobs_.lower_bound({name, ""}); at != jobs_.end() && at->first.first == name;
       ++at) {
    if (at->second->root() == root) found.push_back(at->second.get());
  }
  return found;
}

void PendingTable::drop_if_empty(const Key& key) {
  const auto found = jobs_.find(key);
  if (found != jobs_.end() && found->second->empty()) jobs_.erase(found);
}

}  // namespace rdzv
