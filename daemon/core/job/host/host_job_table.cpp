#include "daemon/core/job/host/host_job_table.hpp"

#include <algorithm>

#include "daemon/core/report/wording.hpp"
#include "daemon/core/runtime/limits.hpp"

namespace rdzv {

namespace {
bool is_sound(const mesh::Start& start) {
  const auto outside = [&](const mesh::Seat& seat) { return seat.rank >= start.size; };
  const auto out_of_order = [](const mesh::Seat& a, const mesh::Seat& b) {
    return a.rank >= b.rank;
  };
  return !start.seats.empty() && start.index < start.hosts && start.hosts <= start.size &&
         start.size <= kLargestJob && start.addresses.size() <= mesh::kMostAddresses &&
         std::ranges::none_of(start.seats, outside) &&
         std::ranges::adjacent_find(start.seats, out_of_order) == start.seats.end();
}
}  // namespace

void HostJobTable::handle(mesh::DaemonId from, const mesh::Start& message) {
  if (find(message.name.uid, message.job) || !is_sound(message)) return;
  PendingTable::Handover handover = pending_.release(from, message);
  RankSet ranks;
  for (const mesh::Seat& seat : message.seats) ranks.append(seat.rank);
  const auto job =
      add({.name = message.name,
           .id = message.job,
           .size = message.size,
           .index = message.index,
           .hosts = message.hosts,
           .ranks = std::move(ranks),
           .root = from == parts_.self.id ? parts_.self.daemon() : parts_.peers.daemon(from),
           .root_label = std::move(handover.root_label),
           .addresses = message.addresses,
           .tree = handover.tree});
  for (const OwnedCall& call : handover.calls) job_of_[call->member().id] = job.get();
  job->start(std::move(handover.calls));
}

void HostJobTable::handle(mesh::DaemonId from, const mesh::Result& message) {
  if (const auto job = find(message.uid, message.job)) job->on_result(from, message);
}

void HostJobTable::handle(mesh::DaemonId /*from*/, const mesh::Data& message) {
  if (const auto job = find(message.uid, message.job)) job->on_data(message);
}

void HostJobTable::on_delivered(mesh::DaemonId to, mesh::AttemptId attempt) {
  for (const auto& [key, job] : jobs_) job->on_delivered(to, attempt);
}

bool HostJobTable::drained() const {
  return std::ranges::all_of(jobs_, [](const auto& entry) { return entry.second->drained(); });
}

std::shared_ptr<HostJob> HostJobTable::add(HostJob::Setup setup) {
  const Key key{setup.id, setup.name.uid};
  setup.ended = [this, key] {
    const auto found = jobs_.find(key);
    if (found != jobs_.end() && found->second->is_finished()) jobs_.erase(found);
  };
  setup.expel = expel_;
  auto job = jobs_[key] =
      std::make_shared<HostJob>(parts_, net_, journal_, bans_, std::move(setup));
  if (stopping_) job->stop();
  return job;
}

std::shared_ptr<HostJob> HostJobTable::find(Uid uid, mesh::JobId id) const {
  const auto found = jobs_.find({id, uid});
  return found == jobs_.end() ? nullptr : found->second;
}

HostJob* HostJobTable::of(MemberId member) const {
  const auto found = job_of_.find(member);
  return found == job_of_.end() ? nullptr : found->second;
}

std::shared_ptr<HostJob> HostJobTable::restore(Uid uid, const Roster& roster, Rank rank) {
  if (auto why = bans_.check({uid, roster.job}, roster.id, rank)) throw Error(*why);
  if (auto job = find(uid, roster.id)) {
    if (job->secret() != digest_of(roster.job)) throw wrong_secret();
    return job;
  }
  auto error = check_name(roster.job, parts_.self.settings);
  if (!error) error = check_rank(rank, roster.size, parts_.self.settings);
  if (!error) error = parts_.ledger.check_job(uid, quota_key(roster.id));
  if (!error) error = parts_.ledger.check_memory(uid, roster.footprint());
  if (error) throw Error(*error);
  return add(setup_for(uid, roster, roster.host_of(rank)));
}

HostJob::Setup HostJobTable::setup_for(Uid uid, const Roster& roster, mesh::HostIndex index) const {
  const bool given_up = std::ranges::any_of(jobs_, [&](const auto& entry) {
    return entry.first.second == uid && entry.second->has_given_up(roster.root);
  });
  return {.name = {uid, roster.job},
          .id = roster.id,
          .size = roster.size,
          .index = index,
          .hosts = static_cast<uint32_t>(roster.hosts.size()),
          .ranks = roster.hosts[index].ranks,
          .root = roster.root,
          .root_label = {roster.root.label()},
          .outset = given_up ? RootSearch::Outset::kGivenUp : RootSearch::Outset::kUnknown,
          .roster = encode_roster(roster)};
}

void HostJobTable::recall() {
  std::map<Key, std::pair<RememberedRanks, Memo>> ranks;
  journal_.recall<RememberedRanks>([&](Uid uid, const RememberedRanks& record, Memo memo) {
    const Key key{record.job, uid};
    ranks.try_emplace(key, record, std::move(memo));
  });
  journal_.recall<RememberedJob>([&](Uid uid, RememberedJob record, Memo memo) {
    Roster roster;
    try {
      roster = decode_roster(Bytes(std::move(record.roster)));
    } catch (const ParseError&) {
      return;
    }
    auto kept = ranks.extract({roster.id, uid});
    if (!kept || record.host >= roster.hosts.size()) return;
    if (bans_.cancellation({uid, roster.job}, roster.id)) return;
    HostJob::Setup setup = setup_for(uid, roster, record.host);
    setup.name.job = std::move(record.name);
    setup.root_label = {std::move(record.root), std::move(record.root_choice)};
    add(std::move(setup))
        ->recall(kept.mapped().first, std::move(memo), std::move(kept.mapped().second));
  });
}

std::optional<Error> HostJobTable::rejoin(Uid uid, const Member& member,
                                          const local::Rejoin& message) try {
  const auto job = restore(uid, message.roster, member.rank);
  if (auto error = job->check_return(member.rank)) return error;
  job->rejoin(member, message);
  job_of_[member.id] = job.get();
  return std::nullopt;
} catch (const Error& error) {
  return error;
}

void HostJobTable::leave(MemberId member, mesh::Departure departure) {
  if (const auto entry = job_of_.extract(member)) entry.mapped()->leave(member, departure);
}

void HostJobTable::forfeit(Uid uid, const Bytes& roster, Rank rank, bool died) try {
  restore(uid, decode_roster(roster), rank)->forfeit(rank, died);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the others then time out on it
}

void HostJobTable::watch(const SharedRequest& request, const local::Watch& message) try {
  std::weak_ptr<HostJob>& watched = watched_[request->connection()];
  if (message.roster && watched.expired()) {
    watched = restore(request->uid(), *message.roster, message.rank);
  }
  const auto job = watched.lock();
  if (!job) throw Error(RDZV_INVALID_ARGUMENT, "a connection's first watch needs the roster");
  job->watch(request, message);
} catch (const Error& error) {
  request->decline(error);
}

void HostJobTable::unwatch(Handle connection) {
  const auto entry = watched_.extract(connection);
  if (const auto job = entry ? entry.mapped().lock() : nullptr) job->unwatch(connection);
}

void HostJobTable::handle(mesh::DaemonId from, const mesh::Report& message) {
  const auto job = find(message.name.uid, message.job);
  if (job && job->root() == from) job->handle(message);
}

void HostJobTable::handle(mesh::DaemonId from, const mesh::Inquire& message) {
  const std::pair key(Key{message.job, message.uid}, from);
  if (stopping_ || message.ranks.count() != message.pids.size()) return;
  if (const auto job = find(message.uid, message.job);
      job && job->root() == from && message.wants_state) {
    job->report_again();  // the word of a daemon that was here before has come last
  }
  const auto [entry, added] = inquiries_.try_emplace(key, parts_.ledger, message.uid);
  if (!added) return;
  entry->second.charge.set(1024 + 32 * message.pids.size());
  const auto gone = std::make_shared<RankSet>();
  const Machine& machine = parts_.self.machine;
  const bool comparable = machine.pid_space != 0 && machine.pid_space == message.pid_space;
  const bool rebooted = machine.boot != 0 && message.boot != 0 && machine.boot != message.boot;
  if (rebooted) *gone = message.ranks;
  const auto look = [gone, message,
                     has_ended = comparable && !rebooted ? machine.has_ended : nullptr] {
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
    if (found.ending || !found.losses.empty()) parts_.peers.send(key.second, uid, found);
    inquiries_.erase(key);
  });
}

void HostJobTable::on_lost(const PeerLoss& loss) {
  for (const auto& [key, job] : jobs_) job->on_lost(loss);
}

void HostJobTable::stop() {
  stopping_ = true;
  for (const auto& [key, job] : jobs_) job->stop();
}

void HostJobTable::for_each(Uid asker,
                            const std::function<void(mesh::JobId, const HostJob&)>& visit) const {
  for (const auto& [key, job] : jobs_) {
    if (may_see(asker, key.second) && job->has_members()) visit(key.first, *job);
  }
}

}  // namespace rdzv
