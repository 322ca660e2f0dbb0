#include "daemon/core/group/census.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "daemon/core/report/wording.hpp"
#include "daemon/core/runtime/limits.hpp"

namespace rdzv {
namespace {

// Ranks leave one by one at the end of every job, and most have gone before anybody is told.
constexpr Duration kLeavingTime = 1s;
// With no host left, so that one which comes back learns who has gone.
constexpr Duration kCensusLinger = 60s;
constexpr size_t kMostVerdictsTold = 4;

}  // namespace

Census::Census(const RootParts& parts, Owner& owner, Uid uid, Roster roster, mesh::JobId session)
    : parts_(parts),
      owner_(owner),
      name_{uid, roster.job},
      count_(std::move(roster), session != 0),
      hosts_(parts, uid, count_,
             [this](mesh::HostIndex host, const std::string& reason) { lose(host, reason); }),
      succession_(parts, uid, count_, hosts_,
                  [this](Rank rank) { return owner_.applicant_for(name_, count_.size(), rank); }),
      charge_(parts.ledger, uid),
      reports_(count_.roster().hosts.size(), {session, std::nullopt, session != 0 ? 1U : 0U}),
      changed_at_(now()),
      announce_(parts.net.scheduler, uid, [this] { announce(); }),
      advance_(parts.net.scheduler, uid, [this] { advance(); }),
      answer_(parts.net.scheduler, uid, [this] { answer(); }),
      expire_(parts.net.scheduler, uid, [this] {
        parts_.net.scheduler.post(
            [&to = owner_, uid = name_.uid, id = count_.roster().id] { to.on_expired(uid, id); });
      }) {
  for (mesh::HostIndex host = 0; session != 0 && host < reports_.size(); host++) {
    hosts_.attend(host, count_.roster().hosts[host].daemon.id);
  }
  changed();
}

void Census::attend(mesh::DaemonId from, const mesh::Attend& message) {
  const mesh::HostIndex host = message.host;
  if (host >= reports_.size()) return;
  learn(message.losses, message.failure);
  for (const Bytes& roster : message.commitments) succession_.consider(roster);
  if (!message.stays || !parts_.peers.knows(from)) {
    if (hosts_.attendant(host) == from) forget(host);
    return changed();
  }
  if (hosts_.attendant(host) != from) {
    forget(host);
    if (cancelled_) evict(from);
  }
  hosts_.attend(host, from);
  hosts_.distrust(message.skipped);
  Report& report = reports_[host];
  const mesh::Round rounds = count_.rounds();
  if (report.session == message.session) report.session = 0;
  count_.set(host, message.members, report.session == 0);
  set_wait(host,
           message.waited_ms ? std::optional(now() - from_ms(*message.waited_ms)) : std::nullopt);
  if (count_.rounds() != rounds && count_.callers() != 0) version_++;
  if (message.wants_standing) report.told = 0;
  if (!waits_.empty()) announce_.start_within(losses().empty() ? 0ms : kLossesTogether);
  changed();
}

void Census::handle(const mesh::Found& message) {
  learn(message.losses, message.failure);
  changed();
}

void Census::cancel(const Error& why) {
  if (std::exchange(cancelled_, true)) return;
  failure_ = why;
  for (mesh::HostIndex host = 0; host < reports_.size(); host++) evict(hosts_.attendant(host));
  recharge();
}

void Census::evict(mesh::DaemonId host) {
  parts_.peers.send(host, name_.uid, mesh::Evict{name_, roster().id, *failure_});
}

void Census::on_lost(const PeerLoss& loss) {
  const std::optional<mesh::HostIndex> host = hosts_.on_lost(loss);
  if (!host) return;
  forget(*host);
  changed();
}

void Census::on_successor(const Roster& roster) {
  succession_.confirm(roster);
  changed();
}

void Census::forget(mesh::HostIndex host) {
  if (hosts_.attendant(host) != 0) hosts_.release(host);
  count_.set(host, {}, false);
  succession_.forget(host);
  set_wait(host, std::nullopt);
  reports_[host] = {};
}

void Census::set_wait(mesh::HostIndex host, std::optional<Time> began) {
  std::optional<Time>& known = reports_[host].wait_began;
  if (known) waits_.erase(waits_.find(*known));
  if ((known = began)) waits_.insert(*began);
  hosts_.set_wait(waits_.empty() ? std::nullopt : std::optional(*waits_.begin()));
}

void Census::learn(const Losses& losses, const std::optional<Error>& failure) {
  if (failure) fail(*failure);
  const Losses fresh = count_.add(losses);
  if (fresh.empty()) return;
  version_++;
  const bool urgent = !waits_.empty() || !fresh.died.empty() || !fresh.host_lost.empty();
  announce_.start_within((urgent ? kLossesTogether : kLeavingTime) + reports_.size() * 20us);
}

void Census::lose(mesh::HostIndex host, const std::string& reason) {
  const RankSet ranks = count_.unseen(host).ranks;
  const bool told = verdicts_.size() < kMostVerdictsTold;
  verdicts_[told ? reason : "they do not answer either"].merge(ranks);
  learn({.host_lost = ranks}, std::nullopt);
  changed();
}

void Census::fail(Error why) {
  if (failure_) return;
  failure_ = std::move(why);
  version_++;
  announce_.start_within(waits_.empty() ? kLeavingTime : 0s);
}

void Census::changed() {
  if (!is_live()) {
    holding_.reset();
    expire_.start_within(losses().all().count() == count_.size() ? 0s : kCensusLinger);
  } else {
    expire_.stop();
    if (!holding_) {
      holding_.emplace(parts_.ledger, name_.uid, Ledger::Resource::kJob, quota_key(roster().id));
    }
  }
  if (count_.callers() != 0) advance_.start_within(Duration(count_.size() / 2));
  recharge();
}

void Census::announce() {
  if (!is_live()) return;
  if (!failure_ && !losses().empty()) {
    failure_ = error_for_losses();
    recharge();
  }
  const mesh::Standing standing{roster().id, name_.uid, losses(), failure_, count_.rounds()};
  bool attends_here = false;
  for (mesh::HostIndex host = 0; host < reports_.size(); host++) {
    const mesh::DaemonId daemon = hosts_.attendant(host);
    attends_here = attends_here || daemon == parts_.net.self.id;
    if (daemon == 0 || reports_[host].told == version_) continue;
    if (announce_.tired()) return announce_.start(0s);
    announce_.spend(kEffortPerMessage + 8 * losses().footprint() * kEffortPerByte);
    reports_[host].told = version_;
    parts_.peers.send(daemon, name_.uid, standing);
  }
  const uint64_t lost = losses().all().count();
  if (std::exchange(logged_, lost) >= lost || attends_here || succession_.decided()) return;
  parts_.net.io.log(LogLevel::kInfo, "loss", loss_report(name_, losses()));
}

// Ranks that left may only have done so because others had failed.
Error Census::error_for_losses() const {
  const Losses& lost = losses();
  std::vector<std::string> clauses;
  const auto tell = [&](const RankSet& ranks, mesh::Departure how) {
    clauses.push_back(fmt::format("{} {}, before completing the job's call number {}",
                                  count_.name(ranks), departure_text(how), count_.rounds() + 1));
  };
  if (!lost.died.empty()) tell(lost.died, mesh::Departure::kDied);
  for (const auto& [reason, ranks] : verdicts_) {
    clauses.push_back(fmt::format("lost {}: {}", count_.name(ranks), reason));
  }
  RankSet at_fault = Losses{lost.died, {}, lost.host_lost}.all();
  if (at_fault.empty()) tell(at_fault = lost.left, mesh::Departure::kLeft);
  return {RDZV_PEER_FAILED, fmt::format("{}", fmt::join(clauses, "; ")), at_fault};
}

void Census::advance() {
  if (cancelled_) return;
  advance_.spend(count_.size() * 4 * kEffortPerItem);
  // A host that is out of touch holds things up, and nothing else tells when it answers again.
  if (count_.callers() != 0) advance_.start(250ms + Duration(10 * count_.size()));
  succession_.advance();
  if (failure_ || !losses().empty() || !calls_fit_rounds()) return recharge();
  Tally tally(count_.size());
  bool all_answer = true;
  for (const HeadCount::Seat& seat : count_.seats()) {
    if (!seat.call || seat.rounds != count_.rounds()) continue;
    tally.add(*seat.call);
    all_answer = all_answer && hosts_.problem(seat.host).empty();
  }
  const Settings& settings = parts_.net.self.settings;
  if (!tally.agrees() && tally.decided()) {
    fail(tally.disagreement(count_.rounds(), [this](Rank rank) { return count_.host_name(rank); }));
  } else if (tally.result_bytes() > settings.max_result) {
    fail(result_too_large(settings));
  } else if (tally.complete() && all_answer && !is_succession(tally.operation())) {
    resume(tally);
  }
  recharge();
}

// A round that some ranks have completed cannot be made again for the others. A barrier need not.
bool Census::calls_fit_rounds() {
  RankSet behind;
  for (Rank rank = 0; rank < count_.size(); rank++) {
    const HeadCount::Seat& seat = count_.seats()[rank];
    if (!seat.call || seat.rounds == count_.rounds()) continue;
    if (is_round(seat.call->operation) && seat.call->operation != Operation::kBarrier)
      behind.append(rank);
  }
  if (behind.empty()) return true;
  fail({RDZV_PEER_FAILED,
        fmt::format("a daemon or a link failed while the data of the job's call number {} was "
                    "moving, and {} did not get the result that others have",
                    count_.rounds(), count_.name(behind)),
        behind});
  return false;
}

void Census::resume(const Tally& tally) {
  auto view = std::make_shared<View>(View{name_, parts_.net.scheduler.random() | 1});
  view->roster = roster().id;
  view->resumed_from = count_.rounds();
  view->seats.resize(count_.size());
  for (mesh::HostIndex host = 0; host < reports_.size(); host++) {
    const Roster::Host& listed = roster().hosts[host];
    if (!view->index.emplace(hosts_.attendant(host), host).second) {
      return fail({RDZV_INVALID_ARGUMENT, "one daemon claims to be two of the job's hosts"});
    }
    view->hosts.push_back({parts_.peers.daemon(hosts_.attendant(host)), listed.ranks});
    auto pid = listed.pids.begin();
    for (const Rank rank : listed.ranks.list()) view->seats[rank] = {host, *pid++};
  }
  for (Report& report : reports_) report.session = view->id;
  for (Rank rank = 0; rank < count_.size(); rank++) count_.drop_call(rank);
  changed_at_ = now();
  diagnosis_.forget();
  parts_.net.scheduler.post(
      [&to = owner_, view = std::move(view), tally] { to.on_resumed(view, tally); });
}

void Census::ask(mesh::DaemonId from, const mesh::Ask& question) {
  questions_[from] = question.serial;
  answer_.start_within(0s);
}

void Census::answer() {
  const auto [host, serial] = *questions_.begin();
  questions_.erase(host);
  if (!questions_.empty()) answer_.start(0s);
  mesh::Report report{name_, roster().id, serial, diagnose()};
  answer_.spend(footprint(report.diagnosis) * 8 * kEffortPerByte);
  parts_.peers.send(host, name_.uid, std::move(report));
}

const mesh::Diagnosis& Census::diagnose() {
  const mesh::Diagnosis& why =
      diagnosis_.get(now(), answer_, count_.size(), [this] { return make_diagnosis(); });
  recharge();
  return why;
}

mesh::Diagnosis Census::make_diagnosis() const {
  const auto& seats = count_.seats();
  const bool succeeding = std::any_of(seats.begin(), seats.end(), [](const auto& seat) {
    return seat.call && is_succession(seat.call->operation);
  });
  const std::string absent =
      fmt::format("never arrived for the job's call number {}", count_.rounds() + 1);
  std::vector<std::string> problems(reports_.size());
  for (mesh::HostIndex host = 0; host < problems.size(); host++) {
    problems[host] = hosts_.problem(host);
  }
  Findings findings;
  for (Rank rank = 0; rank < count_.size(); rank++) {
    const HeadCount::Seat& seat = seats[rank];
    std::string lack = succeeding ? succession_.lack(rank) : seat.call ? "" : absent;
    const std::string& problem = problems[seat.host];
    if (!problem.empty() && seat.fate == HeadCount::Fate::kMember) {
      lack = fmt::format("{}{}{}", lack, lack.empty() ? "arrived, but then " : "; ", problem);
    }
    if (!lack.empty()) findings.missing(rank, 1, count_.host_name(rank), lack);
  }
  return findings.diagnosis();
}

mesh::Diagnosis Census::explain_to_applicant(Rank rank) {
  if (count_.seats()[rank].fate == HeadCount::Fate::kMember) {
    return {
        {},
        "the loss of its rank",
        fmt::format("{} is not known to be lost, so it cannot be replaced", count_.name({rank}))};
  }
  if (count_.callers() != 0) return diagnose();
  RankSet all;
  all.append(0, count_.size());
  const RankSet survivors = all.without(losses().all());
  return {survivors, "the survivors", count_.name(survivors) + " never called replace"};
}

JobStatus Census::status() {
  const bool waiting = count_.callers() != 0;
  JobStatus job{name_.job,
                name_.uid,
                false,
                count_.size(),
                parts_.net.self.name(),
                waiting ? JobState::kWaiting : JobState::kIdle};
  job.age_ms = to_ms(now() - (waiting && !waits_.empty() ? *waits_.begin() : changed_at_));
  job.rounds = count_.rounds();
  if (!waiting) return job;
  const mesh::Diagnosis& why = answer_.tired() ? diagnosis_.latest() : diagnose();
  job.missing = why.missing;
  job.detail = why.text;
  return job;
}

void Census::recharge() {
  uint64_t bytes = 2 * sizeof(*this) + 2 * name_.job.size() + count_.footprint() +
                   reports_.size() * (sizeof(Report) + 96) + diagnosis_.footprint();
  for (const auto& [reason, ranks] : verdicts_) bytes += 128 + reason.size() + ranks.footprint();
  charge_.set(bytes + (failure_ ? footprint(*failure_) : 0));
}

}  // namespace rdzv
