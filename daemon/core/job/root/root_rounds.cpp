// How a root collects a round's calls, judges them, and tells those who ask who is missing.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "daemon/core/job/common/schedule.hpp"
#include "daemon/core/job/root/root_job.hpp"
#include "daemon/core/job/root/small_result.hpp"
#include "daemon/core/report/wording.hpp"
#include "daemon/core/runtime/limits.hpp"

namespace rdzv {
namespace {
constexpr size_t kLongestTrouble = 1024;
constexpr size_t kMostAwaitedTold = 64;
}  // namespace

void RootJob::handle(mesh::DaemonId from, const mesh::Arrive& message) {
  if (message.host >= host_count() || hosts_.attendant(message.host) != from) return;
  open(message.round);
  std::optional<Operation> late;
  for (const mesh::Arrival& call : message.arrivals) {
    if (call.rank >= seats_.size() || seats_.seats()[call.rank].host != message.host) continue;
    if (is_round(call.operation)) {
      // Its host has dropped the attempt, which then cannot finish.
      if (attempt_ && attempt_->round == message.round) {
        interrupt(message.host, "the daemon there lost touch with the root");
      }
      if (outage_ && outage_->ending.round == message.round && !outage_->repeatable) {
        fail(outage_->ending);
      }
      if (message.round < round() || is_over(message.round)) {
        late = call.operation;
        continue;
      }
      if (seats_.tally().empty() && !lacks_roster()) step_ = call.step;
    } else if (!is_succession(call.operation)) {
      continue;
    }
    if (seats_.callers() == 0) changed_at_ = now();
    if (call.part) parts_.ledger.charge(uid(), call.part->data);
    seats_.arrive(call, message.round, now());
  }
  if (late) serve_late(message.host, message.round, *late);
  check_round();
  changed();
}

void RootJob::handle(mesh::DaemonId /*from*/, const mesh::Undelivered& message) {
  // A host that finished before it went away had been sent all that it needed.
  if (!attempt_ || attempt_->id != message.attempt || message.to >= host_count() ||
      hosts_.attendant(message.to) == 0) {
    return;
  }
  const RankSet& ranks = roster().hosts[message.to].ranks;
  // If it answers here, it is the path between the two that is broken, and would be again.
  drop_attempt({RDZV_PEER_FAILED,
                fmt::format("{} cannot take part: {}", seats_.name(ranks),
                            message.reason.substr(0, kLongestTrouble)),
                ranks},
               !hosts_.answers(message.to));
  changed();
}

// Some rank has completed the rounds before this one, so calls for those are late.
void RootJob::open(mesh::Round round) {
  const mesh::Round before = seats_.round();
  if (round <= before) return;
  std::map<mesh::HostIndex, Operation> late;
  for (const Rank rank : seats_.tally().arrived().to_set().list()) {
    late[seats_.seats()[rank].host] = seats_.seats()[rank].call->operation;
  }
  seats_.open(round);
  judge_.stop();
  open_diagnosis_.forget();
  for (const auto& [host, operation] : late) serve_late(host, before, operation);
}

// A round that some ranks have completed cannot be made again for the others. A barrier need not.
void RootJob::serve_late(mesh::HostIndex host, mesh::Round round, Operation operation) {
  if (is_over(round)) return tell(host);
  if (result_ && result_->round == round) {
    return parts_.peers.send(hosts_.attendant(host), uid(), *result_);
  }
  if (only_passes(operation)) return tell(host);
  Error why{RDZV_PEER_FAILED,
            fmt::format("a daemon or a link failed while the data of the job's call number {} was "
                        "moving, and {} did not get the result that others have",
                        round + 1, roster().hosts[host].daemon.name)};
  if (outage_ && outage_->ending.round == round) {
    append_clause(why.message, outage_->ending.error.message);
    why.ranks = outage_->ending.error.ranks;
  }
  fail({round, why});
}

// A host that is out of touch holds things up, and nothing else tells when it answers again.
void RootJob::advance() {
  if (cancelled_) return;
  advance_.spend(seats_.size() * 4 * kEffortPerItem);
  if (!stopping_ && seats_.wants_successor() && !succession_.has_proposed()) {
    evict(stragglers_.find(seats_, hosts_, now()), ", for not calling shrink by its deadline");
  }
  if (!stopping_) succession_.advance();
  check_round();
  changed();
  if (seats_.wants_successor()) advance_.start(250ms + Duration(10 * seats_.size()));
}

void RootJob::check_round() {
  const Tally& tally = seats_.tally();
  if (tally.empty() || is_over(round())) return;
  const Settings& settings = parts_.net.self.settings;
  if (tally.result_bytes() > settings.max_result)
    return fail({round(), result_too_large(settings)});
  if (!tally.agrees()) return tally.decided() ? judge() : judge_.start_within(Tally::kVotingTime);
  if (!tally.complete() || (stopping_ && !lacks_roster())) return;
  if (tally.operation() == Operation::kGrow && !lets_grow_pass()) return;

  // A host that is restarting would miss the payloads, and only this daemon keeps a result.
  if (!only_passes(tally.operation()) && !lacks_roster() && !all_answer()) {
    return advance_.start_within(100ms + Duration(10 * seats_.size()));
  }
  log_.run(round(), step_);
  attempt_.reset();
  outage_.reset();
  result_.reset();
  is_worth_gathering() ? send_result() : go();
  troubles_.clear();
  changed_at_ = now();
  open_diagnosis_.forget();
  closed_diagnosis_.forget();
}

void RootJob::judge() {
  if (seats_.tally().agrees() || is_over(round())) return;
  const auto host_of = [this](Rank rank) { return seats_.host_name(rank); };
  fail({round(), seats_.tally().disagreement(round(), host_of)});
  recharge();
}

// Every rank has called grow. It passes only if it takes nobody in.
bool RootJob::lets_grow_pass() {
  if (succession_.has_proposed()) return false;
  const auto intake_of = [this](Rank rank) {
    return seats_.seats()[rank].call->intake.value_or(Intake());
  };
  const Intake intake = intake_of(0);
  RankSet odd;
  for (Rank rank = 1; rank < seats_.size(); rank++) {
    if (intake_of(rank) != intake) odd.append(rank);
  }
  const Settings& settings = parts_.net.self.settings;
  std::optional<Error> error = check_rank(0, size_t{seats_.size()} + intake.at_least, settings);
  if (!odd.empty()) {
    error.emplace(RDZV_MISMATCH,
                  fmt::format("in the job's call number {}, {} gave grow other bounds than rank 0",
                              round() + 1, seats_.name(odd)),
                  odd);
  }
  if (error) {
    fail({round(), *error});
    return false;
  }
  std::vector<const Offer*> newcomers = offers_.open(name_, 0);
  newcomers.resize(
      std::min<size_t>({newcomers.size(), intake.at_most, settings.max_ranks - seats_.size()}));
  if (newcomers.empty() && intake.at_least == 0) return true;
  if (newcomers.size() >= intake.at_least && all_answer()) {
    succession_.propose_growth(newcomers);
  } else {
    advance_.start_within(250ms + Duration(10 * seats_.size()));
  }
  return false;
}

bool RootJob::all_answer() const {
  for (mesh::HostIndex host = 0; host < host_count(); host++) {
    if (!hosts_.answers(host)) return false;
  }
  return true;
}

// Hosts in tunnels cost the root nothing more, since those before them share the result.
bool RootJob::is_worth_gathering() const {
  const bool is_barrier = only_passes(seats_.tally().operation());
  if (is_barrier && !lacks_roster()) return true;
  if (!is_barrier && !seats_.tally().has_every_payload()) return false;
  uint64_t copies = 0;
  for (mesh::HostIndex host = 0; host < host_count(); host++) {
    copies += parts_.peers.is_tunnelled(hosts_.attendant(host)) ? 0 : 1;
  }
  const uint64_t size = small_result_size(seats_, lacks_roster());
  return size * std::max<uint64_t>(copies, 1) <= parts_.net.self.settings.relay_limit &&
         !parts_.ledger.check_memory(uid(), 2 * size);
}

void RootJob::send_result() {
  const mesh::Result& result = result_.emplace(small_result(seats_, uid(), lacks_roster()));
  parts_.ledger.charge(uid(), result.body);
  for (mesh::HostIndex host = 0; host < host_count(); host++) {
    parts_.peers.send(hosts_.attendant(host), uid(), result);
  }
  seats_.open(round() + 1);
}

void RootJob::go() {
  const Attempt attempt = attempt_.emplace(Attempt{parts_.net.scheduler.random() | 1, round()});
  std::vector<mesh::Daemon> daemons;
  for (mesh::HostIndex host = 0; !told_partners_ && host < host_count(); host++) {
    daemons.push_back(parts_.peers.daemon(hosts_.attendant(host)));
  }
  for (mesh::HostIndex host = 0; host < host_count(); host++) {
    mesh::Go go{roster().id, attempt.round, uid(), attempt.id, radix_};
    if (!told_partners_) {
      for (const mesh::HostIndex partner : Schedule(host, host_count(), radix_).partners()) {
        go.partners.push_back({partner, daemons[partner]});
      }
    }
    parts_.peers.send(hosts_.attendant(host), uid(), std::move(go));
  }
  told_partners_ = true;
  seats_.drop_round_calls();
}

// Every host may have finished it long ago, so nothing fails until one arrives again.
void RootJob::drop_attempt(Error why, bool repeatable) {
  const std::optional<Attempt> attempt = std::exchange(attempt_, std::nullopt);
  if (!attempt) return;
  outage_ = {{attempt->round, std::move(why)}, repeatable && !(is_new_ && attempt->round == 0)};
  for (mesh::HostIndex host = 0; !is_over(attempt->round) && host < host_count(); host++) {
    parts_.peers.send(hosts_.attendant(host), uid(), mesh::Retry{roster().id, uid(), attempt->id});
  }
}

void RootJob::handle(mesh::DaemonId from, const mesh::Ask& message) {
  if (attempt_ && message.round == attempt_->round) {
    hosts_.check();
    troubles_[from] = message.trouble.substr(0, kLongestTrouble);
    if (message.trouble.empty()) troubles_.erase(from);
  }
  if (message.at_deadline) judge();
  if (message.at_deadline && lost_from_) announce_.start_within(0s);
  if (message.serial != 0) {
    mesh::Ask& question = questions_[from] = {
        .round = message.round, .serial = message.serial, .known = message.known};
    const size_t count = std::min(message.awaited.size(), kMostAwaitedTold);
    question.awaited.assign(message.awaited.begin(), message.awaited.begin() + count);
    answer_.start_within(0s);
  }
  recharge();
}

void RootJob::answer() {
  if (has_news_ && !lost_from_) announce();  // a call that has failed needs no diagnosis
  const auto entry = questions_.extract(questions_.begin());
  if (!questions_.empty()) answer_.start(0s);
  const mesh::Ask& question = entry.mapped();
  const CachedDiagnosis& found = diagnose(question.round);
  mesh::Report report = found.report(name_, roster().id, question.serial, question.known);
  mesh::Diagnosis& why = report.diagnosis;
  const std::vector<std::string> awaited = awaited_by(question);
  if (found.latest().missing.empty() && !awaited.empty()) {
    why.brief = fmt::format("data from {}", fmt::join(awaited, ", "));
    append_clause(why.text, fmt::format("{} still waits for {}", parts_.peers.name_of(entry.key()),
                                        why.brief));
  }
  answer_.spend(footprint(why) * 8 * kEffortPerByte);
  parts_.peers.send(entry.key(), uid(), std::move(report));
}

std::vector<std::string> RootJob::awaited_by(const mesh::Ask& question) const {
  std::vector<std::string> names;
  for (const mesh::HostIndex host : question.awaited) {
    if (host < host_count()) names.push_back(roster().hosts[host].daemon.name);
  }
  if (!awaits_first_calls()) return names;
  for (const Roster::Host& host : roster().hosts) {
    if (names.size() == kMostAwaitedTold) break;
    if (!seats_.seats()[host.ranks.ranges()[0].first].call) names.push_back(host.daemon.name);
  }
  return names;
}

CachedDiagnosis& RootJob::diagnose(mesh::Round round) {
  const bool open = round >= rounds_closed() || seats_.wants_successor();
  if (seats_.wants_successor()) succession_.note_kind();
  CachedDiagnosis& found = open ? open_diagnosis_ : closed_diagnosis_;
  found.get(now(), answer_, seats_.size(), [&] { return make_diagnosis(open); });
  recharge();
  return found;
}

mesh::Diagnosis RootJob::make_diagnosis(bool open) const {
  Findings findings;
  for (const auto& [daemon, trouble] : troubles_) findings.note(trouble);
  std::vector<std::string> problems(host_count());
  for (mesh::HostIndex host = 0; host < host_count(); host++) problems[host] = hosts_.problem(host);
  for (Rank rank = 0; rank < seats_.size(); rank++) {
    const Seats::Seat& seat = seats_.seats()[rank];
    const bool is_member = seat.fate == Seats::Fate::kMember;
    const std::string& problem = problems[seat.host];
    std::string text = lack(rank, open);
    if (is_member && !problem.empty()) {
      text = fmt::format("{}{}{}", text, text.empty() ? "arrived, but then " : "; ", problem);
    } else if (seat.timed_out && !text.empty() && (is_member || !seats_.wants_successor())) {
      findings.add(findings.cause(seats_.host_name(rank), "timed out, and did not call again",
                                  Findings::Blame::kWaited),
                   rank);
      continue;
    }
    if (!text.empty()) findings.missing(rank, 1, seats_.host_name(rank), text);
  }
  const Tally& tally = seats_.tally();
  if (!open || !tally.complete() || tally.operation() != Operation::kGrow) {
    return findings.diagnosis();
  }
  findings.note(
      fmt::format("grow needs at least {}, but only {} could be taken in",
                  counted(seats_.seats()[0].call->intake.value_or(Intake()).at_least, "newcomer"),
                  offers_.open(name_, 0).size()));
  mesh::Diagnosis why = findings.diagnosis();
  if (why.missing.empty()) why.brief = "newcomers";
  return why;
}

// What the rank has not done, if it keeps the others waiting.
std::string RootJob::lack(Rank rank, bool open) const {
  if (seats_.wants_successor()) return succession_.lack(rank);
  const Seats::Seat& seat = seats_.seats()[rank];
  const bool has_arrived = seat.activity == mesh::Activity::kCalling && seat.rounds == round();
  if (!open || (has_arrived && rounds_closed() == round())) return "";
  return fmt::format("never arrived for the job's call number {}", rounds_closed() + 1);
}

}  // namespace rdzv
