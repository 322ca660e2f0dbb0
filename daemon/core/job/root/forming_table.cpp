#include "daemon/core/job/root/forming_table.hpp"

#include <algorithm>
#include <tuple>

#include "daemon/core/runtime/limits.hpp"

namespace rdzv {
namespace {
// How many more groups than max-user-jobs a user may have, since empty ones count as no job.
constexpr size_t kMostEmpty = 256;

using Likeness = LaunchEvidence::Verdict;
}  // namespace

void FormingTable::handle(mesh::DaemonId from, const mesh::Announce& message) {
  if (stopping_) return;
  const mesh::JobName& name = message.name;
  if (parts_.net.self.draining && !has(name)) {
    return refuse(from, message, draining(parts_.net.self.settings));
  }
  const Clues clues = read_evidence(name.evidence);
  FormingGroup* group = find(name);
  for (FormingGroup* other : named(name)) {
    if (other == group || other->empty()) continue;
    const Likeness likeness = other->evidence().judge(clues);
    if (likeness == Likeness::kSame) return refuse(from, message, other->either_or(*group));
    if (likeness == Likeness::kInDoubt) other->doubt(clues);
  }
  if (group == nullptr) {
    FormingGroup::Owner& owner = *this;
    const auto arguments = std::make_tuple(std::cref(parts_), std::ref(near_misses_),
                                           std::ref(owner), mesh::JobName{name.uid, name.job});
    group =
        &groups_[name.uid].emplace(std::piecewise_construct, std::tie(name.job), arguments)->second;
  }
  group->claim(from, message.claims, clues);
}

void FormingTable::refuse(mesh::DaemonId host, const mesh::Announce& message, const Error& error) {
  const mesh::JobName name{message.name.uid, message.name.job};
  for (const mesh::Claim& claim : message.claims) {
    parts_.peers.send(host, name.uid,
                      mesh::Refuse{name, {claim.arrival.rank, claim.ticket}, error});
  }
}

void FormingTable::handle(mesh::DaemonId from, const mesh::Withdraw& message) {
  for (auto* group : named(message.name)) group->withdraw(from, message.seat, message.departure);
}

void FormingTable::handle(mesh::DaemonId from, const mesh::Vouch& message) {
  for (auto* group : named(message.name)) group->vouch(from, message.seat);
}

void FormingTable::handle(mesh::DaemonId /*from*/, const mesh::Expect& message) {
  if (auto* group = find(message.name)) group->expect(message.placement);
}

void FormingTable::handle(mesh::DaemonId from, const mesh::Ask& message) {
  if (auto* group = find(message.name)) group->ask(from, message);
}

void FormingTable::handle(mesh::DaemonId /*from*/, const mesh::Cancel& message) {
  for (auto* group : named(message.name)) group->cancel(message.error);
}

void FormingTable::on_lost(const PeerLoss& loss) {
  for (auto& [uid, groups] : groups_) {
    for (auto& [name, group] : groups) group.lose(loss.peer, loss.reason);
  }
}

void FormingTable::stop() {
  stopping_ = true;
  groups_.clear();
}

std::vector<JobStatus> FormingTable::status(Uid asker) {
  std::vector<JobStatus> all;
  for (auto& [uid, groups] : groups_) {
    if (!may_see(asker, uid)) continue;
    for (auto& [name, group] : groups) {
      if (!group.empty()) all.push_back(group.status());
    }
  }
  return all;
}

bool FormingTable::has(const mesh::JobName& name) {
  return !std::ranges::all_of(named(name), &FormingGroup::empty);
}

void FormingTable::on_formed(const FormingGroup* group, std::shared_ptr<const Lineup> lineup) {
  formed_(lineup);
  on_expired(group, lineup->name);
}

void FormingTable::on_expired(const FormingGroup* group, const mesh::JobName& name) {
  auto& groups = groups_[name.uid];
  const auto [first, end] = groups.equal_range(name.job);
  const auto found = std::find_if(first, end, [&](auto& entry) { return &entry.second == group; });
  if (found != end) groups.erase(found);
  if (groups.empty()) groups_.erase(name.uid);
}

bool FormingTable::is_crowded(Uid uid) const {
  return groups_.at(uid).size() > parts_.net.self.settings.max_user_jobs + kMostEmpty;
}

std::vector<FormingGroup*> FormingTable::named(const mesh::JobName& name) {
  std::vector<FormingGroup*> all;
  const auto groups = groups_.find(name.uid);
  if (groups == groups_.end()) return all;
  for (auto [at, end] = groups->second.equal_range(name.job); at != end; ++at) {
    all.push_back(&at->second);
  }
  return all;
}

FormingGroup* FormingTable::find(const mesh::JobName& name) {
  const Clues clues = read_evidence(name.evidence);
  FormingGroup* found = nullptr;
  for (FormingGroup* group : named(name)) {
    if (group->evidence().judge(clues) != Likeness::kSame) continue;
    if (!group->empty()) return group;
    found = group;
  }
  return found;
}

}  // namespace rdzv
