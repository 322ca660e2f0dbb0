#include "daemon/core/job/root/forming_group.hpp"

#include <algorithm>
#include <utility>

#include "daemon/core/report/wording.hpp"
#include "daemon/core/runtime/limits.hpp"

namespace rdzv {
namespace {

using Blame = Findings::Blame;

// Time for a holder's host to notice that the holder has just died.
constexpr Duration kChallengeDelay = 100ms;
// Most groups form before this, and no host is checked for them.
constexpr Duration kInvestigateAfter = 150ms;
constexpr Duration kLinger = 60s;
constexpr size_t kBytesPerEntry = 64 + sizeof(mesh::Claim);

}  // namespace

FormingGroup::FormingGroup(const RootParts& parts, NearMisses& near_misses, Owner& owner,
                           mesh::JobName name)
    : parts_(parts),
      near_misses_(near_misses),
      owner_(owner),
      name_(std::move(name)),
      quota_key_(quota_key(name_) + (owner.named(name_).empty()
                                         ? ""
                                         : std::to_string(parts.net.scheduler.next_serial()))),
      listed_(near_misses, name_, [this] { return sighting(); }),
      charge_(parts.ledger, name_.uid),
      form_(parts.net.scheduler, name_.uid, [this] { try_form(); }),
      challenge_(parts.net.scheduler, name_.uid, [this] { challenge(); }),
      judge_(parts.net.scheduler, name_.uid, [this] { give_verdict(); }),
      refuse_(parts.net.scheduler, name_.uid, [this] { send_refusal(); }),
      investigate_(parts.net.scheduler, name_.uid, [this] { investigate(); }),
      answer_(parts.net.scheduler, name_.uid, [this] { answer(); }),
      expire_(parts.net.scheduler, name_.uid, [this] {
        parts_.net.scheduler.post(
            [&to = owner_, group = this, name = name_] { to.on_expired(group, name); });
      }) {
  changed();
}

void FormingGroup::claim(mesh::DaemonId host, const std::vector<mesh::Claim>& claims,
                         const Clues& clues) {
  if (empty()) {
    evidence_ = LaunchEvidence(clues);
  } else {
    evidence_.add(clues);
  }
  const std::optional<Error> misnamed = check_name(name_.job, settings());
  std::optional<Error> no_room = parts_.ledger.check_job(name_.uid, quota_key_);
  if (!no_room) no_room = parts_.ledger.check_memory(name_.uid, claims.size() * kBytesPerEntry);
  const auto earlier = parts_.records.latest(name_);
  for (const mesh::Claim& claim : claims) {
    Holder newcomer{host, claim, Leftovers::started_by(claim, now())};
    newcomer.claim.arrival.step = {};  // it is in the name
    newcomer.claim.arrival.part.reset();
    auto error = misnamed ? misnamed : check_rank(claim.arrival.rank, claim.size, settings());
    if (!error && earlier) error = earlier->check_return(claim);
    if (!error) error = no_room;
    if (!error) error = leftovers_.check(claim.arrival.rank, newcomer.started_by);
    if (!error && leftovers_.follow(claim, now(), parts_.net.self.machine.to_calendar)) {
      turn_away_stragglers("came only for an earlier launch");
    }
    error ? refuse(newcomer, share(*error)) : admit(newcomer);
  }
  changed();
}

void FormingGroup::admit(const Holder& newcomer) {
  const auto held = holders_.find(newcomer.claim.arrival.rank);
  if (held == holders_.end()) {
    seat(newcomer);
  } else if (held->second.claim.ticket == newcomer.claim.ticket) {
    renew(held->second, newcomer);
  } else {
    contend(newcomer);
  }
}

// The holder may be dead without the root having heard, so its host is asked before anyone is
// refused.
void FormingGroup::contend(const Holder& contender) {
  const Rank rank = contender.claim.arrival.rank;
  challenge_.start(kChallengeDelay);
  for (auto [at, end] = contenders_.equal_range(rank); at != end; ++at) {
    if (at->second.claim.ticket == contender.claim.ticket) return renew(at->second, contender);
  }
  contenders_.emplace(rank, contender);
  enter(contender.host);
}

void FormingGroup::challenge() {
  for (const auto& [rank, contender] : contenders_) {
    const Holder& holder = holders_.at(rank);
    parts_.peers.send(holder.host, name_.uid, mesh::Challenge{name_, {rank, holder.claim.ticket}});
  }
}

// A ticket comes again when its daemon has restarted. The dead daemon's word may arrive last.
void FormingGroup::renew(Holder& known, const Holder& again) {
  if (again.claim.elapsed_ms < known.claim.elapsed_ms) return;
  known.claim.elapsed_ms = again.claim.elapsed_ms;
  enter(again.host);
  exit(std::exchange(known.host, again.host));
}

void FormingGroup::open(uint32_t size) {
  if (size != tally_.size()) {
    absences_.clear();
    verdict_.reset();
  }
  attempt_++;
  tally_ = Tally(size);
  scripts_.forget_commands();
  opened_at_ = now();
  expectation_.reset();
  diagnosis_.forget();
  investigating_ = false;
  investigate_.start(kInvestigateAfter + usual_wait(size));
}

void FormingGroup::seat(const Holder& holder) {
  const mesh::Claim& claim = holder.claim;
  const Rank rank = claim.arrival.rank;
  if (holders_.empty()) open(claim.size);
  if (claim.size != tally_.size()) return refuse_all(sizes_differ(holder), &holder);
  if (const auto late = too_late(holder)) return refuse(holder, share(*late));
  if (scripts_.follow(claim))
    turn_away_stragglers("came only for an earlier command of the script");
  holders_.emplace(rank, holder);
  tally_.add(claim.arrival);
  end_absence(rank);
  enter(holder.host);
  if (expectation_) expectation_->found(rank, hosts_.at(holder.host).name);
  if (tally_.result_bytes() > settings().max_result) refuse_all(result_too_large(settings()));
}

std::optional<Error> FormingGroup::too_late(const Holder& holder) const {
  const auto error = leftovers_.check(holder.claim.arrival.rank, holder.started_by);
  return error ? error : scripts_.check(holder.claim);
}

void FormingGroup::turn_away_stragglers(const char* absence) {
  Cause cause;
  for (auto next = holders_.begin(); next != holders_.end();) {
    const auto& [rank, holder] = *next++;
    const std::optional<Error> late = too_late(holder);
    if (!late) continue;
    const auto why = share(*late);
    refuse(holder, why);
    while (const auto contender = contenders_.extract(rank)) {
      refuse(contender.mapped(), why);
      exit(contender.mapped().host);
    }
    if (!cause) cause = remember(absence);
    unseat(rank, cause, Blame::kMissing);
  }
}

// If a rank is back after the group was empty, this is a new attempt, which owes nothing to the
// last. Until one is, those who have come since may only be late.
void FormingGroup::end_absence(Rank rank) {
  const auto absence = absences_.extract(rank);
  if (!absence || absence.mapped().attempt == attempt_) return;
  std::erase_if(absences_, [&](const auto& entry) { return entry.second.attempt != attempt_; });
  verdict_.reset();
}

void FormingGroup::withdraw(mesh::DaemonId host, const mesh::Seat& seat,
                            mesh::Departure departure) {
  const auto is_it = [&](const Holder& holder) {
    return holder.host == host && holder.claim.ticket == seat.ticket;
  };
  const auto held = holders_.find(seat.rank);
  if (held != holders_.end() && is_it(held->second)) {
    const bool waited = departure == mesh::Departure::kTimedOut;
    if (waited) {
      const Self& self = parts_.net.self;
      near_misses_.remember_timeout(
          name_, {tally_.size(), {seat.rank}, hosts_.at(host).name, self.id, self.name()});
    }
    unseat(seat.rank, remember(departure_text(departure)),
           waited ? Blame::kWaited : Blame::kMissing);
    promote(seat.rank);
  }
  for (auto [at, end] = contenders_.equal_range(seat.rank); at != end; ++at) {
    if (!is_it(at->second)) continue;
    contenders_.erase(at);
    exit(host);
    break;
  }
  changed();
}

// One answer refuses one contender: a later one may have come after the holder died.
void FormingGroup::vouch(mesh::DaemonId host, const mesh::Seat& seat) {
  const auto [contender, end] = contenders_.equal_range(seat.rank);
  if (contender == end) return;
  const Holder& holder = holders_.at(seat.rank);
  if (holder.host != host || holder.claim.ticket != seat.ticket) return;
  refuse(contender->second, share(duplicate(holder, contender->second)));
  exit(contender->second.host);
  contenders_.erase(contender);
  changed();
}

void FormingGroup::lose(mesh::DaemonId host, const std::string& reason) {
  const auto presence = hosts_.find(host);
  if (presence == hosts_.end()) return;
  presence->second.claims -=
      std::erase_if(contenders_, [&](const auto& entry) { return entry.second.host == host; });
  std::vector<Rank> ranks;
  for (const auto& [rank, holder] : holders_) {
    if (holder.host == host) ranks.push_back(rank);
  }
  const Cause cause = remember("arrived, but then " + reason);
  for (const Rank rank : ranks) unseat(rank, cause, Blame::kMissing);
  hosts_.erase(host);
  for (const Rank rank : ranks) promote(rank);
  changed();
}

void FormingGroup::cancel(const Error& why) {
  refuse_all(why);
  changed();
}

void FormingGroup::unseat(Rank rank, const Cause& cause, Blame blame) {
  const Holder holder = holders_.extract(rank).mapped();
  absences_[rank] = {cause, hosts_.at(holder.host).name, blame, attempt_};
  tally_.remove(holder.claim.arrival);
  scripts_.note_failure(holder.claim);
  exit(holder.host);
}

void FormingGroup::promote(Rank rank) {
  while (!holders_.contains(rank)) {
    const auto [first, end] = contenders_.equal_range(rank);
    if (first == end) return;
    const Holder contender = contenders_.extract(first).mapped();
    seat(contender);
    exit(contender.host);
    challenge_.start(kChallengeDelay);
  }
}

std::shared_ptr<const FormingGroup::SharedError> FormingGroup::share(const Error& error) {
  return std::make_shared<SharedError>(
      SharedError{{parts_.ledger, name_.uid, sizeof(SharedError) + footprint(error)}, error});
}

void FormingGroup::refuse(const Holder& holder, std::shared_ptr<const SharedError> why) {
  refusals_.push_back(
      {holder.host, {holder.claim.arrival.rank, holder.claim.ticket}, std::move(why)});
  refuse_.start_within(0s);
}

void FormingGroup::send_refusal() {
  const Refusal& first = refusals_.front();
  refuse_.spend(footprint(first.why->error) * 8 * kEffortPerByte);
  parts_.peers.send(first.host, name_.uid, mesh::Refuse{name_, first.seat, first.why->error});
  refusals_.pop_front();
  refusals_.empty() ? changed() : refuse_.start(0s);
}

// The job cannot start as it is, so nobody is left waiting.
void FormingGroup::refuse_all(const Error& error, const Holder* newcomer) {
  const Cause cause = remember("had been turned away: " + error.message);
  const auto why = share(error);
  for (const auto& [rank, contender] : std::exchange(contenders_, {})) {
    refuse(contender, why);
    exit(contender.host);
  }
  while (!holders_.empty()) {
    refuse(holders_.begin()->second, why);
    unseat(holders_.begin()->first, cause, Blame::kExcused);
  }
  if (newcomer == nullptr) return;
  refuse(*newcomer, why);
  const Rank rank = newcomer->claim.arrival.rank;
  if (rank >= tally_.size()) return;
  absences_[rank] = {cause, parts_.peers.name_of(newcomer->host), Blame::kExcused, attempt_};
}

// Ranks that come after a verdict get it too, unless a new attempt has begun by then.
void FormingGroup::give_verdict() {
  if (!tally_.agrees()) {
    verdict_ = tally_.disagreement(
        0, [this](Rank rank) { return hosts_.at(holders_.at(rank).host).name; });
  }
  if (verdict_) refuse_all(*verdict_);
  changed();
}

void FormingGroup::enter(mesh::DaemonId host) {
  Presence& presence = hosts_[host];
  if (presence.claims++ != 0) return;
  presence.pin = parts_.peers.pin(host);
  presence.name = parts_.peers.name_of(host);
}

void FormingGroup::exit(mesh::DaemonId host) {
  if (--hosts_.at(host).claims == 0) hosts_.erase(host);
}

FormingGroup::Cause FormingGroup::remember(std::string cause) {
  struct Charged {
    Charge charge;
    std::string text;
  };
  const auto kept = std::make_shared<Charged>(
      Charged{{parts_.ledger, name_.uid, sizeof(Charged) + cause.capacity()}, std::move(cause)});
  return {kept, &kept->text};
}

void FormingGroup::changed() {
  if (empty()) {
    holding_.reset();
    leftovers_ = {};
    expectation_.reset();
    earlier_.reset();
    earlier_bytes_ = 0;
    placement_ = {};
    investigate_.stop();
    judge_.stop();
    const bool worth_keeping = !absences_.empty() && !owner_.is_crowded(name_.uid);
    refusals_.empty() ? expire_.start_within(worth_keeping ? kLinger : 0s) : expire_.stop();
  } else {
    if (!holding_) {
      holding_.emplace(parts_.ledger, name_.uid, Ledger::Resource::kJob, quota_key_);
    }
    expire_.stop();
    if (tally_.agrees() && !verdict_) {
      judge_.stop();
      if (tally_.complete()) form_.start(0s);
    } else {
      judge_.start_within(!tally_.agrees() && tally_.decided() ? 0s : Tally::kVotingTime);
    }
  }
  const size_t entries = holders_.size() + contenders_.size() + absences_.size() + hosts_.size() +
                         refusals_.size() + scripts_.entries();
  charge_.set(2 * sizeof(*this) + 5 * name_.job.size() + evidence_.footprint() +
              entries * kBytesPerEntry + tally_.footprint() + diagnosis_.footprint() +
              earlier_bytes_ + (verdict_ ? footprint(*verdict_) : 0));
}

void FormingGroup::try_form() {
  if (empty() || !tally_.complete() || !tally_.agrees() || !contenders_.empty()) return;
  if (!refusals_.empty()) return;
  // A host that is out of touch may be restarting, and its ranks would then come back to no group.
  const bool all_answer = std::all_of(hosts_.begin(), hosts_.end(), [&](const auto& entry) {
    return parts_.peers.problem(entry.first).empty();
  });
  if (!all_answer) return form_.start(10ms + hosts_.size() * 10us);
  auto lineup = std::make_shared<Lineup>(
      Lineup{name_,
             {parts_.net.scheduler.random() | 1, std::string(job_of(name_.job)), tally_.size(),
              parts_.net.self.daemon()}});
  std::vector<Roster::Host>& hosts = lineup->roster.hosts;
  std::map<mesh::DaemonId, mesh::HostIndex> index;
  lineup->seats.reserve(holders_.size());
  for (const auto& [rank, holder] : holders_) {
    const auto [entry, added] = index.try_emplace(holder.host, hosts.size());
    const mesh::Claim& claim = holder.claim;
    if (added) hosts.push_back({for_roster(parts_.peers.daemon(holder.host)), claim.pid_space});
    hosts[entry->second].ranks.append(rank);
    hosts[entry->second].pids.push_back(claim.pid);
    lineup->seats.push_back({entry->second, claim.pid, claim.ticket, claim.elapsed_ms});
  }
  form_.spend(holders_.size() * 4 * kEffortPerItem + hosts_.size() * kEffortPerMessage);
  parts_.net.scheduler.post(
      [&to = owner_, group = this, lineup = std::move(lineup)] { to.on_formed(group, lineup); });
}

}  // namespace rdzv
