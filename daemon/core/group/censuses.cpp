#include "daemon/core/group/censuses.hpp"

#include <fmt/core.h>

#include "daemon/core/report/wording.hpp"
#include "daemon/core/runtime/limits.hpp"

namespace rdzv {
namespace {

constexpr Duration kAskAnother = 200ms;

uint64_t bytes_of(const mesh::AttendWithSecret& held) {
  const mesh::Attend& report = held.report;
  uint64_t bytes = 512 + held.digest.size() + report.losses.footprint() +
                   (report.failure ? footprint(*report.failure) : 0);
  for (const mesh::Attendee& member : report.members) {
    bytes += 2 * sizeof member + (member.call ? member.call->step.size() : 0);
  }
  return bytes;
}

}  // namespace

Censuses::Unknown::Unknown(Censuses& all, const Key& key)
    : since(all.parts_.net.scheduler.now()),
      charge(all.parts_.ledger, key.first, 2 * sizeof(Unknown)),
      ask(all.parts_.net.scheduler, key.first, [&all, key] { all.ask_for_roster(key); }) {
  ask.start(0s);
}

void Censuses::open(const View& view) {
  if (view.roster == 0) return;
  Roster roster{view.roster, std::string(job_of(view.name.job)), view.size(),
                parts_.net.self.daemon()};
  roster.hosts.reserve(view.hosts.size());
  for (mesh::HostIndex host = 0; host < view.hosts.size(); host++) {
    roster.hosts.push_back(view.listing(host));
  }
  Census::Owner& owner = *this;
  jobs_.try_emplace({view.name.uid, view.roster}, parts_, owner, view.name.uid, std::move(roster),
                    view.id);
}

void Censuses::attend(mesh::DaemonId from, const mesh::Attend& message, const std::string& digest) {
  if (stopping_) return;
  if (Census* census = find(message.uid, message.job)) return pass(*census, from, message, digest);
  if (!message.roster.empty()) return restore(from, message, digest);
  if (!message.stays && message.losses.empty() && !unknown_.contains({message.uid, message.job})) {
    return;
  }
  const Key key{message.uid, message.job};
  Unknown& unknown = unknown_.try_emplace(key, *this, key).first->second;
  const auto [entry, added] = unknown.reports.try_emplace(from);
  mesh::AttendWithSecret& held = entry->second;
  if (!added) unknown.charge.set(unknown.charge.bytes() - bytes_of(held));
  const mesh::AttendWithSecret before = std::exchange(held, {digest, message});
  if (message.commitments.empty() && before.digest == digest) {
    held.report.commitments = before.report.commitments;
  }
  for (const Bytes& roster : message.commitments) parts_.ledger.charge(message.uid, roster);
  unknown.charge.add(bytes_of(held));
  if (message.stays && parts_.peers.knows(from)) {
    unknown.staying[from] = parts_.peers.pin(from);
  } else {
    unknown.staying.erase(from);
  }
}

void Censuses::pass(Census& census, mesh::DaemonId from, const mesh::Attend& message,
                    const std::string& digest) {
  if (digest_of(census.name().job) == digest) return census.attend(from, message);
  // The refusal is a change that the host reports, so it is not refused again.
  if (!message.failure) refuse(from, {message.uid, message.job}, wrong_secret());
}

void Censuses::refuse(mesh::DaemonId host, const Key& key, const Error& error) {
  const auto [uid, job] = key;
  parts_.peers.send(host, uid, mesh::Standing{job, uid, {}, error});
  parts_.peers.send(host, uid, mesh::Successor{.job = job, .uid = uid, .refusal = error});
}

void Censuses::handle(mesh::DaemonId /*from*/, const mesh::Cancel& message) {
  Census* census = find(message.name.uid, message.job);
  if (census != nullptr && census->name().job == job_of(message.name.job)) {
    census->cancel(message.error);
  }
}

// One copy is enough. From every host, the root's traffic would grow with their square.
void Censuses::ask_for_roster(Key key) {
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

void Censuses::restore(mesh::DaemonId from, const mesh::Attend& message,
                       const std::string& digest) {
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
  Census::Owner& owner = *this;
  Census& census =
      jobs_.try_emplace(key, parts_, owner, key.first, std::move(roster), 0).first->second;
  if (const auto unknown = unknown_.extract(key)) {
    for (const auto& [host, held] : unknown.mapped().reports) {
      pass(census, host, held.report, held.digest);
    }
  }
  pass(census, from, message, digest);
  admit_newcomers(census);
  // A rank may have missed the word that the others have a successor.
  for_each_named(census.name(), [&](Census& other) {
    const auto link = [](Census& parent, const Census& child) {
      const auto& descent = child.roster().descent;
      if (descent && descent->parent == parent.roster().id) parent.on_successor(child.roster());
    };
    link(other, census);
    link(census, other);
  });
}

void Censuses::handle(mesh::DaemonId /*from*/, const mesh::Found& message) {
  if (Census* census = find(message.uid, message.job)) census->handle(message);
}

void Censuses::handle(mesh::DaemonId from, const mesh::Apply& message) {
  const Candidates::key_type key{message.name, message.seat.rank, message.seat.ticket};
  const auto known = applicants_.find(key);
  if (known != applicants_.end()) {
    if (message.size == 0 && known->second.daemon != from) return;
    applicants_.erase(known);
  }
  if (message.seat.rank >= message.size || stopping_ || !parts_.peers.knows(from)) return;
  applicants_.emplace(
      key, Candidate{{from, message},
                     parts_.peers.pin(from),
                     {parts_.ledger, message.name.uid, 1024 + 2 * message.name.job.size()}});
  for_each_named(message.name, [this](Census& census) {
    admit_newcomers(census);
    census.on_applicant();
  });
}

// A successor has a census only once it stands, and so may then be shown to its newcomers.
void Censuses::admit_newcomers(const Census& census) {
  const Roster& roster = census.roster();
  if (!roster.descent) return;
  Bytes encoded;
  for (const mesh::Seat& seat : roster.descent->newcomers) {
    const auto applicant = applicants_.extract({census.name(), seat.rank, seat.ticket});
    if (!applicant) continue;
    if (encoded.empty()) encoded = encode_roster(roster);
    parts_.peers.send(applicant.mapped().daemon, census.name().uid,
                      mesh::Admit{census.name(), seat, encoded});
  }
}

const Applicant* Censuses::applicant_for(const mesh::JobName& name, uint32_t size,
                                         Rank rank) const {
  for (auto at = applicants_.lower_bound({name, rank, 0});
       at != applicants_.end() && at->first < Candidates::key_type{name, rank + 1, 0}; ++at) {
    const Candidate& candidate = at->second;
    const bool answers = parts_.peers.problem(candidate.daemon).empty();
    if (answers && candidate.application.size == size) return &candidate;
  }
  return nullptr;
}

void Censuses::handle(mesh::DaemonId from, const mesh::Ask& message) {
  if (Census* census = find(message.name.uid, message.job)) return census->ask(from, message);
  for (auto at = applicants_.lower_bound({message.name, 0, 0});
       at != applicants_.end() && at->second.application.name == message.name; ++at) {
    if (at->second.application.seat.ticket != message.job) continue;
    return parts_.peers.send(
        from, message.name.uid,
        mesh::Report{message.name, message.job, message.serial, explain(at->second.application)});
  }
}

mesh::Diagnosis Censuses::explain(const mesh::Apply& application) {
  mesh::Diagnosis why{{}, "a job to join", "no job of that name is running at this root"};
  bool matched = false;
  for_each_named(application.name, [&](Census& census) {
    if (!census.is_live()) return;
    if (census.roster().size != application.size) {
      if (matched) return;
      why.text = fmt::format("the job of that name has {} ranks, not {}", census.roster().size,
                             application.size);
    } else if (!std::exchange(matched, true) || census.losses().all().has(application.seat.rank)) {
      why = census.explain_to_applicant(application.seat.rank);
    }
  });
  return why;
}

void Censuses::on_lost(const PeerLoss& loss) {
  for (auto& [key, census] : jobs_) census.on_lost(loss);
  for (auto& [key, unknown] : unknown_) {
    if (unknown.staying.erase(loss.peer) != 0) unknown.reports.at(loss.peer).report.stays = false;
  }
  std::erase_if(applicants_, [&](const auto& entry) { return entry.second.daemon == loss.peer; });
}

void Censuses::stop() {
  stopping_ = true;
  jobs_.clear();
  unknown_.clear();
  applicants_.clear();
}

void Censuses::for_each(Uid asker, const std::function<void(Census&)>& visit) {
  for (auto& [key, census] : jobs_) {
    if (may_see(asker, key.first) && census.is_live()) visit(census);
  }
}

void Censuses::for_each_named(const mesh::JobName& name,
                              const std::function<void(Census&)>& visit) {
  for (auto at = jobs_.lower_bound({name.uid, 0}); at != jobs_.end() && at->first.first == name.uid;
       ++at) {
    if (at->second.name() == name) visit(at->second);
  }
}

void Censuses::on_resumed(std::shared_ptr<const View> view, const Tally& tally) {
  resumed_(std::move(view), tally);
}

void Censuses::on_expired(Uid uid, mesh::JobId job) {
  const Census* census = find(uid, job);
  if (census != nullptr && !census->is_live()) jobs_.erase({uid, job});
}

Census* Censuses::find(Uid uid, mesh::JobId job) {
  const auto found = jobs_.find({uid, job});
  return found == jobs_.end() ? nullptr : &found->second;
}

}  // namespace rdzv
