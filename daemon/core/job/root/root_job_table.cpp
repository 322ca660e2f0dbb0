#include "daemon/core/job/root/root_job_table.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "daemon/core/report/wording.hpp"
#include "daemon/core/runtime/limits.hpp"

namespace rdzv {
namespace {

constexpr Duration kAskAnother = 200ms;

uint64_t bytes_of(const mesh::HostState& state) {
  return 512 + state.secret.size() + state.losses.footprint() + footprint(state.ending) +
         2 * state.ranks.size() * sizeof(mesh::RankState);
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
  jobs_.try_emplace({uid, lineup->roster.id}, parts_, owner, uid, lineup->roster, true)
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
  if (job != nullptr && job->name().job == job_of(message.name.job)) {
    job->cancel(message.error);
  }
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
  RootJob& job =
      jobs_.try_emplace(key, parts_, owner, key.first, std::move(roster), false).first->second;
  if (const auto unknown = unknown_.extract(key)) {
    for (const auto& [host, held] : unknown.mapped().states) {
      pass(job, host, held);
    }
  }
  pass(job, from, message);
  admit_newcomers(job);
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
  const Candidates::key_type key{message.name, message.seat.rank, message.seat.ticket};
  const auto known = offers_.find(key);
  if (known != offers_.end()) {
    if (message.size == 0 && known->second.daemon != from) return;
    offers_.erase(known);
  }
  if (message.seat.rank >= message.size || stopping_ || !parts_.peers.knows(from)) return;
  offers_.emplace(key,
                  Candidate{{from, message},
                            parts_.peers.pin(from),
                            {parts_.ledger, message.name.uid, 1024 + 2 * message.name.job.size()}});
  for_each_named(message.name, [this](RootJob& job) {
    admit_newcomers(job);
    job.on_offer();
  });
}

// A successor is known here only once it stands, and so may then be shown to its newcomers.
void RootJobTable::admit_newcomers(const RootJob& job) {
  const Roster& roster = job.roster();
  if (!roster.descent) return;
  Bytes encoded;
  for (const mesh::Seat& seat : roster.descent->newcomers) {
    const auto offer = offers_.extract({job.name(), seat.rank, seat.ticket});
    if (!offer) continue;
    if (encoded.empty()) encoded = encode_roster(roster);
    parts_.peers.send(offer.mapped().daemon, job.name().uid,
                      mesh::Admit{job.name(), seat, encoded});
  }
}

const Offer* RootJobTable::offer_for(const mesh::JobName& name, uint32_t size, Rank rank) const {
  for (auto at = offers_.lower_bound({name, rank, 0});
       at != offers_.end() && at->first < Candidates::key_type{name, rank + 1, 0}; ++at) {
    const Candidate& candidate = at->second;
    const bool answers = parts_.peers.problem(candidate.daemon).empty();
    if (answers && candidate.application.size == size) return &candidate;
  }
  return nullptr;
}

void RootJobTable::handle(mesh::DaemonId from, const mesh::Ask& message) {
  if (RootJob* job = find(message.name.uid, message.job)) return job->handle(from, message);
  for (auto at = offers_.lower_bound({message.name, 0, 0});
       at != offers_.end() && at->second.application.name == message.name; ++at) {
    if (at->second.application.seat.ticket != message.job) continue;
    return parts_.peers.send(
        from, message.name.uid,
        mesh::Report{message.name, message.job, message.serial, explain(at->second.application)});
  }
}

mesh::Diagnosis RootJobTable::explain(const mesh::Apply& application) {
  mesh::Diagnosis why{{}, "a job to join", "no job of that name is running at this root"};
  bool matched = false;
  for_each_named(application.name, [&](RootJob& job) {
    if (!job.is_live()) return;
    if (job.roster().size != application.size) {
      if (matched) return;
      why.text = fmt::format("the job of that name has {} ranks, not {}", job.roster().size,
                             application.size);
    } else if (!std::exchange(matched, true) || job.losses().all().has(application.seat.rank)) {
      why = job.explain_to_newcomer(application.seat.rank);
    }
  });
  return why;
}

void RootJobTable::on_lost(const PeerLoss& loss) {
  for (auto& [key, job] : jobs_) job.on_lost(loss);
  for (auto& [key, unknown] : unknown_) {
    if (unknown.staying.erase(loss.peer) != 0) unknown.states.at(loss.peer).stays = false;
  }
  std::erase_if(offers_, [&](const auto& entry) { return entry.second.daemon == loss.peer; });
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
