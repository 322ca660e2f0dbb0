#include "daemon/core/job/root/forming_table.hpp"

#include "daemon/core/runtime/limits.hpp"

namespace rdzv {
namespace {
// How many more groups than max-user-jobs a user may have, since empty ones count as no job.
constexpr size_t kMostEmpty = 256;
}  // namespace

void FormingTable::handle(mesh::DaemonId from, const mesh::Announce& message) {
  if (stopping_) return;
  const mesh::JobName& name = message.name;
  if (parts_.net.self.draining && !has(name)) {
    const Error error = draining(parts_.net.self.settings);
    for (const mesh::Claim& claim : message.claims) {
      parts_.peers.send(from, name.uid,
                        mesh::Refuse{name, {claim.arrival.rank, claim.ticket}, error});
    }
    return;
  }
  FormingGroup::Owner& owner = *this;
  FormingGroup& group =
      groups_[name.uid].try_emplace(name.job, parts_, near_misses_, owner, name).first->second;
  group.claim(from, message.claims);
}

void FormingTable::handle(mesh::DaemonId from, const mesh::Withdraw& message) {
  if (auto* group = find(message.name)) group->withdraw(from, message.seat, message.departure);
}

void FormingTable::handle(mesh::DaemonId from, const mesh::Vouch& message) {
  if (auto* group = find(message.name)) group->vouch(from, message.seat);
}

void FormingTable::handle(mesh::DaemonId /*from*/, const mesh::Expect& message) {
  if (auto* group = find(message.name)) group->expect(message.placement);
}

void FormingTable::handle(mesh::DaemonId from, const mesh::Ask& message) {
  if (auto* group = find(message.name)) group->ask(from, message);
}

void FormingTable::handle(mesh::DaemonId /*from*/, const mesh::Cancel& message) {
  if (auto* group = find(message.name)) group->cancel(message.error);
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
  const FormingGroup* group = find(name);
  return group != nullptr && !group->empty();
}

void FormingTable::on_formed(std::shared_ptr<const Lineup> lineup) {
  formed_(lineup);
  on_expired(lineup->name);
}

void FormingTable::on_expired(const mesh::JobName& name) {
  auto& groups = groups_[name.uid];
  groups.erase(name.job);
  if (groups.empty()) groups_.erase(name.uid);
}

bool FormingTable::is_crowded(Uid uid) const {
  return groups_.at(uid).size() > parts_.net.self.settings.max_user_jobs + kMostEmpty;
}

FormingGroup* FormingTable::find(const mesh::JobName& name) {
  const auto groups = groups_.find(name.uid);
  if (groups == groups_.end()) return nullptr;
  const auto found = groups->second.find(name.job);
  return found == groups->second.end() ? nullptr : &found->second;
}

}  // namespace rdzv
