#include "daemon/core/job/root/root_job.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "daemon/core/report/wording.hpp"

namespace rdzv {
namespace {
// How long the word of a loss waits, so that ranks which die together are named together.
constexpr Duration kLossesTogether = 50ms;
// Ranks leave one by one at the end of every job, and most have gone before anybody is told.
constexpr Duration kLeavingTime = 1s;
// With no host left, so that one which comes back learns who has gone.
constexpr Duration kJobLinger = 60s;
constexpr size_t kMostVerdictsTold = 4;
constexpr size_t kLongestEviction = 2048;
constexpr size_t kBytesPerQuestion = 1536;
}  // namespace

RootJob::RootJob(const RootParts& parts, Owner& owner, Offers& offers, Uid uid, Roster roster,
                 bool is_new)
    : parts_(parts),
      owner_(owner),
      offers_(offers),
      name_{uid, roster.job},
      is_new_(is_new),
      seats_(std::move(roster), is_new),
      hosts_(parts, uid, seats_,
             [this](mesh::HostIndex host, const std::string& reason) { give_up(host, reason); }),
      succession_(parts, name_, seats_, hosts_, offers),
      former_roots_(parts, name_, seats_.roster()),
      log_(parts.net, name_, seats_.roster()),
      charge_(parts.ledger, uid),
      radix_(parts.net.self.settings.radix),
      changed_at_(now()),
      announce_(parts.net.scheduler, uid, [this] { announce(); }),
      advance_(parts.net.scheduler, uid, [this] { advance(); }),
      judge_(parts.net.scheduler, uid, [this] { judge(); }),
      answer_(parts.net.scheduler, uid, [this] { answer(); }),
      expire_(parts.net.scheduler, uid, [this] {
        parts_.net.scheduler.post(
            [&to = owner_, uid = name_.uid, id = seats_.roster().id] { to.on_expired(uid, id); });
      }) {
  expire_.start(kJobLinger);
  recharge();
}

void RootJob::start(std::shared_ptr<const Lineup> lineup) {
  step_ = step_of(lineup->name.job);
  log_.run(0, step_);
  for (mesh::HostIndex index = 0; index < host_count(); index++) {
    const Roster::Host& host = roster().hosts[index];
    mesh::Start start{lineup->name, roster().id,  seats_.size(),        {},
                      index,        host_count(), host.daemon.addresses};
    for (const Rank rank : host.ranks.list()) {
      start.seats.push_back({rank, lineup->seats[rank].ticket});
    }
    hosts_.attend(index, host.daemon.id);
    parts_.peers.send(host.daemon.id, uid(), std::move(start));
  }
  lineup_bytes_ = lineup->footprint();
  entry_.emplace(parts_.records, std::move(lineup), now());
  changed();
}

void RootJob::handle(mesh::DaemonId from, const mesh::HostState& message) {
  const mesh::HostIndex host = message.host;
  if (host >= host_count()) return;
  if (message.ending || !message.losses.empty()) judge();
  const bool stays = message.stays && parts_.peers.knows(from);
  if (stays && hosts_.attendant(host) != from) welcome(host, from);
  const bool attends = hosts_.attendant(host) == from;
  if (attends || hosts_.attendant(host) == 0) seats_.set(host, message.ranks);
  open(message.rounds);
  learn(message.losses, message.ending);
  note_abstentions(message.abstained);
  for (const Bytes& roster : message.commitments) succession_.consider(roster);

  if (stays) {
    hosts_.distrust(message.skipped);
    watching_.erase(host);
    if (message.watching) watching_.insert(host);
    if (message.watching && has_news_) announce_.start_within(kLossesTogether);
  } else if (attends) {
    // A host that names no rank came only to watch, after its ranks had left.
    const bool has_played =
        message.ranks.empty() || message.moving || message.rounds >= std::max(rounds_closed(), 1U);
    forget(host);
    const std::string reason =
        fmt::format("the daemon on {} was stopped, or turned to another root",
                    roster().hosts[host].daemon.name);
    if (!has_played) interrupt(host, reason);
    if (!is_over(round())) log_.interrupt(rounds_closed(), reason);
  } else if (hosts_.attendant(host) == 0) {
    seats_.set(host, {});
  }
  changed();
}

void RootJob::handle(mesh::DaemonId /*from*/, const mesh::Found& message) {
  open(message.rounds);
  learn(message.losses, message.ending);
  note_abstentions(message.abstained);
  changed();
}

void RootJob::cancel(const Error& why) {
  if (std::exchange(cancelled_, true)) return;
  end({0, why}, true);
  for (mesh::HostIndex host = 0; host < host_count(); host++)
    send_cancellation(hosts_.attendant(host));
  recharge();
}

void RootJob::evict(const RankSet& ranks, const std::string& why) {
  if (ranks.empty() || !ranks.is_within(seats_.size()) || cancelled_) return;
  eviction_ = why.substr(0, kLongestEviction);
  learn({.left = ranks, .evicted = ranks}, std::nullopt);
  announce();
}

void RootJob::send_cancellation(mesh::DaemonId host) {
  if (ending_) parts_.peers.send(host, uid(), mesh::Evict{name_, roster().id, ending_->error});
}

void RootJob::on_lost(const PeerLoss& loss) {
  former_roots_.on_lost(loss.peer);
  const std::vector<mesh::HostIndex> hosts = hosts_.on_lost(loss);
  for (const mesh::HostIndex host : hosts) {
    if (!cut_off_from_.empty()) cut_off_from_[host] = true;
    forget(host);
    interrupt(host, loss.reason);
    if (!is_over(round())) log_.interrupt(rounds_closed(), loss.reason);
  }
  if (!hosts.empty()) changed();
}

void RootJob::on_offer() {
  Bytes encoded;
  const std::vector<mesh::Seat> none;
  const std::optional<Roster::Descent>& descent = roster().descent;
  for (const mesh::Seat& seat : descent ? descent->newcomers : none) {
    if (offers_.find(name_, seat.ticket) == nullptr || seat.rank >= seats_.size()) continue;
    if (seats_.seats()[seat.rank].fate != Seats::Fate::kMember) continue;
    if (encoded.empty()) encoded = encode_roster(roster());
    offers_.admit(name_, seat, encoded, 0);
  }
  succession_.admit_newcomers();
  if (seats_.callers() != 0) advance_.start_within(Duration(seats_.size() / 2));
}

// What it has yet to tell may be all that the others will ever know of this host's ranks.
void RootJob::stop() {
  stopping_ = true;
  changed();
}

void RootJob::on_successor(const Roster& roster) {
  succession_.confirm(roster);
  changed();
}

void RootJob::welcome(mesh::HostIndex host, mesh::DaemonId daemon) {
  const bool was_replaced = hosts_.attendant(host) != 0;
  forget(host);
  if (was_replaced) interrupt(host, "the daemon there restarted");
  hosts_.attend(host, daemon);
  told_partners_ = false;
  if (cancelled_) send_cancellation(daemon);
  if (!cut_off_from_.empty() && cut_off_from_[host] && daemon != parts_.net.self.id) {
    take_back_verdicts();
  }
  untold_[host] = true;
  tell(host);
}

void RootJob::forget(mesh::HostIndex host) {
  if (hosts_.attendant(host) != 0) hosts_.release(host);
  seats_.set(host, {});
  succession_.forget(host);
  watching_.erase(host);
  untold_.erase(host);
}

// The root cannot know how much of its part in the latest round the host had played.
void RootJob::interrupt(mesh::HostIndex host, const std::string& reason) {
  const RankSet& ranks = roster().hosts[host].ranks;
  Error why{RDZV_PEER_FAILED, fmt::format("lost {}: {}", seats_.name(ranks), reason), ranks};
  if (entry_) entry_->record().lost.insert(host);
  if (awaits_first_calls()) return fail({0, why});
  drop_attempt(std::move(why), true);
}

void RootJob::learn(const Losses& losses, const std::optional<mesh::Ending>& ending) {
  if (ending) fail(*ending);
  const Losses fresh = seats_.add(losses);
  if (fresh.empty()) return;
  mesh::Round from = lost_from_.value_or(UINT32_MAX);
  for (const Rank rank : fresh.all().list()) {
    const Seats::Seat& seat = seats_.seats()[rank];
    const bool was_seen_to_go = seat.activity == mesh::Activity::kGone;
    from = std::min(from, was_seen_to_go ? seat.rounds : ending ? ending->round : round());
  }
  lost_from_ = from;
  has_news_ = true;
  const bool is_awaited =
      seats_.callers() != 0 || !watching_.empty() || from < rounds_closed() || awaits_first_calls();
  const bool urgent = is_awaited || fresh.all() != fresh.left.without(fresh.evicted);
  announce_.start_within((urgent ? kLossesTogether : kLeavingTime) + host_count() * 20us);
}

// Every host keeps them, for whichever root comes next.
void RootJob::note_abstentions(const RankSet& ranks) {
  if (!seats_.abstain(ranks)) return;
  learn({.left = ranks}, std::nullopt);  // unless it knows a cause
  if (!std::exchange(has_news_, true)) announce_.start_within(kLossesTogether);
}

void RootJob::give_up(mesh::HostIndex host, const std::string& reason) {
  if (cut_off_from_.empty() && std::exchange(verdict_at_, now()) != now()) note_if_cut_off();
  const RankSet ranks = seats_.unseen(host).ranks;
  const bool told = verdicts_.size() < kMostVerdictsTold;
  verdicts_[told ? reason : "they do not answer either"].merge(ranks);
  learn({.host_lost = ranks}, std::nullopt);
  changed();
}

void RootJob::note_if_cut_off() {
  std::vector<bool> silent(host_count());
  for (mesh::HostIndex host = 0; host < host_count(); host++) silent[host] = !hosts_.answers(host);
  const auto is_in_touch = [&](const Seats::Seat& seat) {
    return seat.fate != Seats::Fate::kGone && !silent[seat.host];
  };
  if (!seats_.is_quorum(is_in_touch)) cut_off_from_ = std::move(silent);
}

// Most of the job was out of reach, and may have stayed in touch with one another all the while. So
// each host gets its time again. It is the ranks that were refused a successor here that are out.
void RootJob::take_back_verdicts() {
  cut_off_from_.clear();
  if (succession_.has_proposed()) return;
  word_losses();
  if (ending_ && !cancelled_ && 2 * losses().host_lost.count() >= seats_.size()) {
    ending_->error = {RDZV_PEER_FAILED,
                      fmt::format("its root on {} was out of touch with most of its ranks",
                                  parts_.net.self.name())};
  }
  for (mesh::HostIndex host = 0; host < host_count(); host++) seats_.readmit(host);
  verdicts_.clear();
  hosts_.renew_patience();
  RankSet refused;
  for (Rank rank = 0; rank < seats_.size(); rank++) {
    if (seats_.seats()[rank].refused) refused.append(rank);
  }
  seats_.add({.host_lost = refused});
}

void RootJob::fail(const mesh::Ending& ending) {
  if (!is_over(ending.round)) {
    word_losses();
    end(ending, true);
  }
}

void RootJob::word_losses() {
  const std::optional<mesh::Round> from = std::exchange(lost_from_, std::nullopt);
  if (!from || covers(ending_, *from)) return;
  end({*from, error_for_losses(*from)}, losses().all() != losses().left.without(losses().evicted));
}

// Ranks that left may only have done so because others had failed.
Error RootJob::error_for_losses(mesh::Round from) const {
  const Losses& lost = losses();
  std::vector<std::string> clauses;
  const auto blame = [&](const RankSet& ranks, mesh::Departure how) {
    clauses.push_back(fmt::format("{} {}, before completing the job's call number {}",
                                  seats_.name(ranks), departure_text(how), from + 1));
  };
  if (!lost.died.empty()) blame(lost.died, mesh::Departure::kDied);
  for (const auto& [reason, ranks] : verdicts_) {
    clauses.push_back(fmt::format("lost {}: {}", seats_.name(ranks), reason));
  }
  if (!lost.evicted.empty()) {
    clauses.push_back(fmt::format("{} {} evicted{}", seats_.name(lost.evicted),
                                  lost.evicted.count() == 1 ? "was" : "were", eviction_));
  }
  RankSet at_fault = Losses{lost.died, lost.evicted, lost.host_lost}.all();
  if (at_fault.empty()) {
    for (const Rank rank : lost.left.list()) {
      const Seats::Seat& seat = seats_.seats()[rank];
      if (seat.activity != mesh::Activity::kGone || seat.rounds <= from) at_fault.append(rank);
    }
    blame(at_fault, mesh::Departure::kLeft);
  }
  return {RDZV_PEER_FAILED, fmt::format("{}", fmt::join(clauses, "; ")), at_fault};
}

void RootJob::end(const mesh::Ending& ending, bool failed) {
  ending_ = ending;
  log_.end(cancelled_ ? rounds_closed() : ending.round, failed ? &ending.error : nullptr);
  if (entry_) {
    entry_->record().ended = now();
    if (failed) entry_->record().failure = ending.error;
  }
  // A result that is stuck on its way must not hold up the word that the job is over.
  for (mesh::HostIndex host = 0; result_ && is_over(result_->round) && host < host_count();
       host++) {
    parts_.peers.cancel_payloads(hosts_.attendant(host), uid(), roster().id, ending.round);
  }
  has_news_ = true;
  announce_.start_within(0s);
}

void RootJob::tell(mesh::HostIndex host) {
  untold_.try_emplace(host, false);
  announce_.start_within(lost_from_ ? kLossesTogether : 0ms);
}

void RootJob::announce() {
  word_losses();
  announce_.stop();
  if (is_over(round())) seats_.drop_round_calls();
  changed();
  if (!is_live()) return;
  if (std::exchange(has_news_, false)) {
    for (mesh::HostIndex host = 0; host < host_count(); host++) untold_.try_emplace(host, false);
  }
  if (!untold_.empty()) succession_.tell();
  mesh::RootState state{roster().id, uid(), losses(),           ending_,
                        round(),     false, seats_.abstained(), eviction_};
  for (; !untold_.empty(); untold_.erase(untold_.begin())) {
    if (announce_.tired()) return announce_.start(0s);
    announce_.spend(kEffortPerMessage + 8 * losses().footprint() * kEffortPerByte);
    state.first = untold_.begin()->second;
    parts_.peers.send(hosts_.attendant(untold_.begin()->first), uid(), state);
  }

  const uint64_t lost = losses().all().count();
  if (std::exchange(logged_, lost) >= lost || succession_.decided()) return;
  for (mesh::HostIndex host = 0; host < host_count(); host++) {
    if (hosts_.attendant(host) == parts_.net.self.id) return;  // which logs it as a host
  }
  parts_.net.io.log(LogLevel::kInfo, "loss", loss_report(name_, losses()));
}

void RootJob::changed() {
  if (stopping_ && has_news_ && is_live()) announce_.start_within(0s);
  if (!is_live()) {
    word_losses();
    holding_.reset();
    expire_.start_within(losses().all().count() == seats_.size() ? 0s : kJobLinger);
  } else {
    expire_.stop();
    if (!holding_) {
      holding_.emplace(parts_.ledger, uid(), Ledger::Resource::kJob, quota_key(roster().id));
    }
  }
  former_roots_.set_current(is_current() && !stopping_);
  hosts_.set_waiting(seats_.callers() != 0 || !watching_.empty());
  if (seats_.wants_successor()) advance_.start_within(Duration(seats_.size() / 2));
  recharge();
}

void RootJob::recharge() {
  uint64_t bytes = 2 * sizeof(*this) + 4 * name_.job.size() + 2 * step_.size() + eviction_.size() +
                   lineup_bytes_ + seats_.footprint() + 160 * uint64_t{host_count()} +
                   open_diagnosis_.footprint() + closed_diagnosis_.footprint() +
                   2 * footprint(ending_) + (outage_ ? footprint(outage_->ending.error) : 0) +
                   (troubles_.size() + questions_.size()) * kBytesPerQuestion;
  for (const auto& [reason, ranks] : verdicts_) bytes += 128 + reason.size() + ranks.footprint();
  charge_.set(bytes);
}

// A job that some hosts have long left may only look sound, to a root that has restarted.
bool RootJob::could_take(const Offer& offer) const {
  if (offer.takes_any_rank()) return can_go_on() && hosts_.attending() == host_count();
  const mesh::Apply& application = offer.application;
  return is_current() && application.size == seats_.size() &&
         seats_.seats()[application.seat.rank].fate != Seats::Fate::kMember;
}

mesh::Diagnosis RootJob::explain_to(const Offer& newcomer) {
  if (newcomer.takes_any_rank()) {
    return {{},
            "the job to call grow",
            can_go_on() ? "the job is running, but no grow has taken this process in"
                        : "the job has failed, and has to shrink before it can grow"};
  }
  const Rank rank = newcomer.application.seat.rank;
  if (seats_.seats()[rank].fate == Seats::Fate::kMember) {
    return {
        {},
        "the loss of its rank",
        fmt::format("{} is not known to be lost, so it cannot be replaced", seats_.name({rank}))};
  }
  if (seats_.callers() != 0) return diagnose(round()).latest();
  RankSet all;
  all.append(0, seats_.size());
  const RankSet survivors = all.without(losses().all());
  return {survivors, "the survivors", seats_.name(survivors) + " never called replace"};
}

JobStatus RootJob::status() {
  JobStatus job{name_.job, uid(), false, seats_.size(), parts_.net.self.name(), JobState::kIdle};
  job.age_ms = to_ms(now() - changed_at_);
  job.rounds = rounds_closed();
  job.step = step_;
  job.lost = losses();
  for (const Offer* offer : is_current() ? offers_.of(name_) : std::vector<const Offer*>()) {
    Newcomer& waiting = job.newcomers.emplace_back(
        Newcomer{parts_.peers.name_of(offer->daemon), offer->application.pid});
    if (!offer->takes_any_rank()) waiting.rank = offer->application.seat.rank;
  }
  if (is_starting()) {
    job.state = JobState::kExchanging;
  } else if (seats_.callers() != 0) {
    const mesh::Diagnosis& why = (answer_.tired() ? open_diagnosis_ : diagnose(round())).latest();
    job.state = JobState::kWaiting;
    job.missing = why.missing;
    job.detail = why.text;
  }
  return job;
}

}  // namespace rdzv
