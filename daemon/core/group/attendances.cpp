#include "daemon/core/group/attendances.hpp"

#include "daemon/core/group/view.hpp"
#include "daemon/core/report/wording.hpp"
#include "daemon/core/runtime/limits.hpp"

namespace rdzv {

std::shared_ptr<Attendance> Attendances::open(mesh::DaemonId root, const RootLabel& label,
                                              const mesh::Start& start,
                                              const std::vector<OwnedCall>& calls) {
  if (find(start.name.uid, start.lasting->roster)) return nullptr;
  std::vector<Rank> ranks;
  ranks.reserve(start.seats.size());
  for (const mesh::Seat& seat : start.seats) ranks.push_back(seat.rank);
  auto job = add({start.name, start.lasting->roster, start.size, start.index, RankSet(ranks),
                  root == parts_.self.id ? parts_.self.daemon() : parts_.peers.daemon(root), label,
                  start.job});
  std::vector<Rank> present;
  present.reserve(calls.size());
  for (const OwnedCall& call : calls) {
    job->add(call->member(), 0);
    job_of_[call->member().id] = job.get();
    present.push_back(call->member().rank);
  }
  if (calls.size() != ranks.size()) job->note_absent(job->ranks().without(RankSet(present)));
  return job;
}

std::shared_ptr<Attendance> Attendances::add(Attendance::Setup setup) {
  const Key key{setup.id, setup.name.uid};
  setup.ended = [this, key] {
    const auto found = jobs_.find(key);
    if (found != jobs_.end() && found->second->is_finished()) jobs_.erase(found);
  };
  auto job = jobs_[key] = std::make_shared<Attendance>(parts_, net_, std::move(setup));
  if (stopping_) job->stop();
  return job;
}

std::shared_ptr<Attendance> Attendances::find(Uid uid, mesh::JobId id) const {
  const auto found = jobs_.find({id, uid});
  return found == jobs_.end() ? nullptr : found->second;
}

Attendance* Attendances::of(MemberId member) const {
  const auto found = job_of_.find(member);
  return found == job_of_.end() ? nullptr : found->second;
}

std::shared_ptr<Attendance> Attendances::restore(Uid uid, const Roster& roster, Rank rank) {
  if (auto why = parts_.history.cancellation({uid, roster.job}, roster.id)) throw Error(*why);
  if (auto job = find(uid, roster.id)) {
    if (job->digest() != digest_of(roster.job)) throw wrong_secret();
    return job;
  }
  auto error = check_name(roster.job, parts_.self.settings);
  if (!error) error = check_rank(rank, roster.size, parts_.self.settings);
  if (!error) error = parts_.ledger.check_job(uid, quota_key(roster.id));
  if (!error) error = parts_.ledger.check_memory(uid, roster.footprint());
  if (error) throw Error(*error);
  const mesh::HostIndex index = roster.host_of(rank);
  auto job = add({{uid, roster.job},
                  roster.id,
                  roster.size,
                  index,
                  roster.hosts[index].ranks,
                  roster.root,
                  {roster.root.label()}});
  job->set_roster(encode_roster(roster));
  return job;
}

std::optional<Error> Attendances::rejoin(Uid uid, const Member& member,
                                         const local::Rejoin& message) try {
  const auto job = restore(uid, message.roster, member.rank);
  if (auto error = job->check_return(member.rank)) return error;
  job->add(member, message.rounds);
  job_of_[member.id] = job.get();
  return std::nullopt;
} catch (const Error& error) {
  return error;
}

void Attendances::leave(MemberId member, mesh::Departure departure) {
  if (const auto entry = job_of_.extract(member)) entry.mapped()->leave(member, departure);
}

void Attendances::watch(const SharedRequest& request, const local::Watch& message) try {
  std::weak_ptr<Attendance>& watched = watched_[request->connection()];
  if (message.roster && watched.expired()) {
    watched = restore(request->uid(), *message.roster, message.rank);
  }
  const auto job = watched.lock();
  if (!job) throw Error(RDZV_INVALID_ARGUMENT, "a connection's first watch needs the roster");
  job->watch(request, message);
} catch (const Error& error) {
  request->decline(error);
}

void Attendances::unwatch(Handle connection) {
  const auto entry = watched_.extract(connection);
  if (const auto job = entry ? entry.mapped().lock() : nullptr) job->unwatch(connection);
}

void Attendances::handle(mesh::DaemonId from, const mesh::Report& message) {
  const auto job = find(message.name.uid, message.job);
  if (job && job->root() == from) job->handle(message);
}

void Attendances::handle(mesh::DaemonId from, const mesh::Inquire& message) {
  const std::pair key(Key{message.job, message.uid}, from);
  if (stopping_ || message.ranks.count() != message.pids.size()) return;
  const auto [entry, added] = inquiries_.try_emplace(key, parts_.ledger, message.uid);
  if (!added) return;
  entry->second.charge.set(1024 + 32 * message.pids.size());
  const auto gone = std::make_shared<RankSet>();
  const Machine& machine = parts_.self.machine;
  const bool comparable = machine.pid_space != 0 && machine.pid_space == message.pid_space;
  const auto look = [gone, message, has_ended = comparable ? machine.has_ended : nullptr] {
    const std::vector<Rank> ranks = message.ranks.list();
    for (size_t i = 0; has_ended && i < ranks.size(); i++) {
      if (message.pids[i] != 0 && has_ended(message.pids[i])) gone->append(ranks[i]);
    }
  };
  entry->second.check.emplace(net_.io, message.uid, look, [this, key, gone] {
    const auto [id, uid] = key.first;
    const auto job = find(uid, id);
    mesh::Found found = job ? job->findings() : mesh::Found{id, uid};
    found.losses.merge({*gone});
    if (found.failure || !found.losses.empty()) parts_.peers.send(key.second, uid, found);
    inquiries_.erase(key);
  });
}

void Attendances::on_lost(const PeerLoss& loss) {
  for (const auto& [key, job] : jobs_) job->on_lost(loss);
}

void Attendances::stop() {
  stopping_ = true;
  for (const auto& [key, job] : jobs_) job->stop();
}

void Attendances::for_each(Uid asker,
                           const std::function<void(mesh::JobId, const Attendance&)>& visit) const {
  for (const auto& [key, job] : jobs_) {
    if (may_see(asker, key.second) && job->has_members()) visit(key.first, *job);
  }
}

}  // namespace rdzv
