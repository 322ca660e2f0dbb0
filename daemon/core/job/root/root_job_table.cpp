#include "daemon/core/job/root/root_job_table.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "daemon/core/report/wording.hpp"
#include "daemon/core/runtime/limits.hpp"

namespace rdzv {
namespace {

constexpr Duration kAskAnother = 200ms;

uint64_t bytes_of(const mesh::HostState& state) {
  return 512 + state.secret.size() + state.losses.footprint() + state.abstained.footprint() +
         footprint(state.ending) + 2 * state.ranks.size() * sizeof(mesh::RankState);
}

}  // namespace

RootJobTable::Unknown::Unknown(RootJobTable& all, const Key& key)
    : since(all.parts_.net.scheduler.now()),
      charge(all.parts_.ledger, key.first, 2 * sizeof(Unknown)),
      ask(all.parts_.net.scheduler, key.first, [&all, key] { all.ask_for_roster(key); }) {
  ask.start(0s);
}

void RootJobTable::start(const std::shared_ptr<const Lineup>& lineup) {
  RootJob::Owner& owner = *this;
  const Uid uid = lineup->name.uid;
  jobs_.try_emplace({uid, lineup->roster.id}, parts_, owner, offers_, uid, lineup->roster, true)
      .first->second.start(lineup);
}

void RootJobTable::handle(mesh::DaemonId from, const mesh::HostState& message) {
  if (RootJob* job = find(message.uid, message.job)) return pass(*job, from, message);
  if (stopping_) return;
  if (!message.roster.empty()) return restore(from, message);
  if (!message.stays && message.losses.empty() && !unknown_.contains({message.uid, message.job})) {
    return;
  }
  const Key key{message.uid, message.job};
  Unknown& unknown = unknown_.try_emplace(key, *this, key).first->second;
  const auto [entry, added] = unknown.states.try_emplace(from);
  mesh::HostState& held = entry->second;
  if (!added) unknown.charge.set(unknown.charge.bytes() - bytes_of(held));
  const mesh::HostState before = std::exchange(held, message);
  if (message.commitments.empty() && before.secret == message.secret) {
    held.commitments = before.commitments;
  }
  for (const Bytes& roster : message.commitments) parts_.ledger.charge(message.uid, roster);
  unknown.charge.add(bytes_of(held));
  if (message.stays && parts_.peers.knows(from)) {
    unknown.staying[from] = parts_.peers.pin(from);
  } else {
    unknown.staying.erase(from);
  }
}

void RootJobTable::pass(RootJob& job, mesh::DaemonId from, const mesh::HostState& message) {
  if (digest_of(job.name().job) == message.secret) return job.handle(from, message);
  refuse(from, {message.uid, message.job}, wrong_secret());
}

void RootJobTable::refuse(mesh::DaemonId host, const Key& key, const Error& error) {
  const auto [uid, job] = key;
  parts_.peers.send(host, uid, mesh::RootState{job, uid, {}, mesh::Ending{0, error}});
  parts_.peers.send(host, uid, mesh::Successor{.job = job, .uid = uid, .refusal = error});
}

void RootJobTable::handle(mesh::DaemonId /*from*/, const mesh::Cancel& message) {
  RootJob* job = find(message.name.uid, message.job);
  if (job == nullptr || job->name().job != job_of(message.name.job)) return;
  const Error& why = message.error;
  if (why.code == RDZV_EVICTED) return job->evict(why.ranks, why.message);
  if (!bans_.cancellation(job->name(), message.job)) {
    bans_.add(job->name(), message.job, {RDZV_CANCELLED, why.message}, {});
  }
  job->cancel(why);
}

// One copy is enough. From every host, the root's traffic would grow with their square.
void RootJobTable::ask_for_roster(Key key) {
  Unknown& unknown = unknown_.at(key);
  auto next = unknown.staying.upper_bound(unknown.asked);
  if (next == unknown.staying.end()) next = unknown.staying.begin();
  if (next != unknown.staying.end()) {
    parts_.peers.send(unknown.asked = next->first, key.first,
                      mesh::WantRoster{key.second, key.first});
  } else if (parts_.net.scheduler.now() - unknown.since >
             3 * parts_.net.self.settings.peer_timeout) {
    unknown_.erase(key);
    return;
  }
  unknown.ask.start(kAskAnother);
}

void RootJobTable::restore(mesh::DaemonId from, const mesh::HostState& message) {
  const Key key{message.uid, message.job};
  Roster roster;
  std::optional<Error> error = parts_.ledger.check_job(key.first, quota_key(key.second));
  if (!error) error = parts_.ledger.check_memory(key.first, 32 * message.roster.size());
  try {
    if (!error) roster = decode_roster(message.roster);
    if (!error && roster.id != key.second) throw ParseError("the roster is another job's");
  } catch (const ParseError& cause) {
    error.emplace(RDZV_INVALID_ARGUMENT, cause.what());
  }
  if (!error) error = check_rank(0, roster.size, parts_.net.self.settings);
  if (error) return refuse(from, key, *error);
  RootJob::Owner& owner = *this;
  RootJob& job = jobs_.try_emplace(key, parts_, owner, offers_, key.first, std::move(roster), false)
                     .first->second;
  if (const auto by_whom = bans_.cancellation(job.name(), key.second)) job.cancel(*by_whom);
  if (const auto unknown = unknown_.extract(key)) {
    for (const auto& [host, held] : unknown.mapped().states) {
      pass(job, host, held);
    }
  }
  pass(job, from, message);
  job.on_offer();
  // A rank may have missed the word that the others have a successor.
  for_each_named(job.name(), [&](RootJob& other) {
    const auto link = [](RootJob& parent, const RootJob& child) {
      const auto& descent = child.roster().descent;
      if (descent && descent->parent == parent.roster().id) parent.on_successor(child.roster());
    };
    link(other, job);
    link(job, other);
  });
}

void RootJobTable::handle(mesh::DaemonId from, const mesh::Apply& message) {
  if (stopping_) return;
  offers_.add(from, message);
  for_each_named(message.name, [](RootJob& job) { job.on_offer(); });
  // One that was sent here goes on only when it next asks, so that two roots cannot spin.
  const Offer* offer = offers_.find(message.name, message.seat.ticket);
  if (offer != nullptr && !message.redirected) send_on(*offer, false);
}

void RootJobTable::handle(mesh::DaemonId from, const mesh::Moved& message) {
  if (stopping_) return;
  offers_.note_move(from, message);
  for (const Offer* offer : offers_.of(message.name)) send_on(*offer, false);
}

bool RootJobTable::is_in_doubt(const Offer& offer) {
  size_t takers = 0;
  for_each_named(offer.application.name,
                 [&](RootJob& job) { takers += job.could_take(offer) ? 1 : 0; });
  return takers > 1;
}

bool RootJobTable::send_on(const Offer& offer, bool or_back) {
  bool goes_on_here = offers_.is_reserved(offer);
  for_each_named(offer.application.name, [&](RootJob& job) {
    goes_on_here = goes_on_here || job.can_go_on();
    or_back = or_back && !job.is_live();
  });
  return !goes_on_here && offers_.send_on(offer, or_back);
}

// A newcomer asks under its ticket. At its deadline it is either in a proposal, and then stays a
// moment longer for that, or it is in none from now on.
void RootJobTable::handle(mesh::DaemonId from, const mesh::Ask& message) {
  if (RootJob* job = find(message.name.uid, message.job)) return job->handle(from, message);
  const Offer* offer = offers_.find(message.name, message.job);
  if (offer == nullptr || offers_.is_reserved(*offer)) return;
  if (!message.at_deadline && send_on(*offer, offer->application.redirected)) return;
  parts_.peers.send(from, message.name.uid,
                    mesh::Report{message.name, message.job, message.serial, explain(*offer)});
  if (message.at_deadline) offers_.retract(from, message.name, message.job);
}

mesh::Diagnosis RootJobTable::explain(const Offer& offer) {
  const mesh::Apply& application = offer.application;
  if (is_in_doubt(offer)) {
    return {{},
            "one of several jobs to end",
            "several running jobs of that name could take this process, so none does. Give each "
            "job a name of its own"};
  }
  mesh::Diagnosis why{{}, "a job to join", "no job of that name is running at this root"};
  bool matched = false;
  for_each_named(application.name, [&](RootJob& job) {
    if (!job.is_current()) return;
    if (!offer.takes_any_rank() && job.roster().size != application.size) {
      if (matched) return;
      why.text = fmt::format("the job of that name has {} ranks, not {}", job.roster().size,
                             application.size);
    } else if (!std::exchange(matched, true) || job.losses().all().has(application.seat.rank)) {
      why = job.explain_to(offer);
    }
  });
  return why;
}

void RootJobTable::on_lost(const PeerLoss& loss) {
  for (auto& [key, job] : jobs_) job.on_lost(loss);
  for (auto& [key, unknown] : unknown_) {
    if (unknown.staying.erase(loss.peer) != 0) unknown.states.at(loss.peer).stays = false;
  }
  offers_.on_lost(loss.peer);
}

void RootJobTable::stop() {
  stopping_ = true;
  for (auto& [key, job] : jobs_) job.stop();
  unknown_.clear();
  offers_.clear();
}

bool RootJobTable::drained() const {
  return std::ranges::all_of(jobs_, [](const auto& entry) { return entry.second.drained(); });
}

void RootJobTable::for_each(Uid asker, const std::function<void(RootJob&)>& visit) {
  for (auto& [key, job] : jobs_) {
    if (may_see(asker, key.first) && job.is_live()) visit(job);
  }
}

void RootJobTable::for_each_named(const mesh::JobName& name,
                                  const std::function<void(RootJob&)>& visit) {
  for (auto at = jobs_.lower_bound({name.uid, 0}); at != jobs_.end() && at->first.first == name.uid;
       ++at) {
    if (at->second.name() == name) visit(at->second);
  }
}

void RootJobTable::on_expired(Uid uid, mesh::JobId id) {
  const RootJob* job = find(uid, id);
  if (job != nullptr && !job->is_live()) jobs_.erase({uid, id});
}

RootJob* RootJobTable::find(Uid uid, mesh::JobId job) {
  const auto found = jobs_.find({uid, job});
  return found == jobs_.end() ? nullptr : &found->second;
}

}  // namespace rdzv
