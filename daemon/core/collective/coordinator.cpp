#include "daemon/core/collective/coordinator.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "daemon/core/collective/gathering.hpp"
#include "daemon/core/collective/schedule.hpp"
#include "daemon/core/runtime/limits.hpp"

namespace rdzv {
namespace {
constexpr uint32_t kMostRelayed = 128;
constexpr size_t kLongestTrouble = 1024;
constexpr size_t kMostAwaitedTold = 64;
}  // namespace

Coordinator::Coordinator(const RootParts& parts, std::shared_ptr<const View> members)
    : parts_(parts),
      group_(parts, std::move(members)),
      charge_(parts.ledger, uid()),
      radix_(parts.net.self.settings.radix),
      tally_(view().size()),
      step_(step_of(view().name.job)),
      changed_at_(parts.net.scheduler.now()),
      judge_(parts.net.scheduler, uid(), [this] { give_verdict(); }),
      answer_(parts.net.scheduler, uid(), [this] { answer(); }) {
  const size_t hosts = view().hosts.size();
  if (hosts > parts.net.self.settings.radix && hosts <= kMostRelayed) {
    relay_ = group_.active_host(parts.net.self.id);
  }
  gathers_ = hosts > 1 && view().roster != 0 && parts.net.self.settings.relay_limit != 0;
  recharge();
}

void Coordinator::start(const Tally& first) {
  const View& job = view();
  const auto count = static_cast<uint32_t>(job.hosts.size());
  const mesh::FirstRound plan = plan_first(first);
  told_partners_ = plan == mesh::FirstRound::kTransfer;
  const auto own = group_.active_host(parts_.net.self.id);
  for (mesh::HostIndex index = 0; index < count; index++) {
    mesh::Start start{job.name, job.id,           job.size(),        {}, index, count, radix_,
                      {},       relay_for(first), own ? *own + 1 : 0};
    for (const Rank rank : job.hosts[index].ranks.list()) {
      start.seats.push_back({rank, job.seats[rank].ticket});
    }
    if (job.roster != 0) start.lasting = {job.roster, job.resumed_from};
    if (job.roster != 0 && !job.resumed_from) {
      start.lasting->addresses = for_roster(job.hosts[index].daemon).addresses;
    }
    start.gathers = gathers_;
    start.first = plan;
    if (told_partners_) start.partners = partners_of(index);
    parts_.peers.send(job.hosts[index].daemon.id, uid(), std::move(start));
  }
  if (plan != mesh::FirstRound::kTransfer) open_ = 0;
  recharge();
}

mesh::FirstRound Coordinator::plan_first(const Tally& first) const {
  if (!gathers_ || view().resumed_from || !is_worth_gathering(0, first)) {
    return mesh::FirstRound::kTransfer;
  }
  return mesh::FirstRound::kSend;
}

std::vector<mesh::Partner> Coordinator::partners_of(mesh::HostIndex host) const {
  const auto count = static_cast<uint32_t>(view().hosts.size());
  std::vector<mesh::HostIndex> indexes =
      relay_ == host ? all_hosts_but(host, count) : Schedule(host, count, radix_).partners();
  if (relay_ && relay_ != host) indexes.push_back(*relay_);
  std::vector<mesh::Partner> partners;
  partners.reserve(indexes.size());
  for (const mesh::HostIndex index : indexes)
    partners.push_back({index, view().hosts[index].daemon});
  return partners;
}

void Coordinator::handle(mesh::HostIndex from, const mesh::Arrive& message) {
  if (message.round != open_ || group_.is_over(open_)) return;
  for (const mesh::Arrival& arrival : message.arrivals) {
    const Rank rank = arrival.rank;
    if (rank >= view().size() || view().seats[rank].host != from) continue;
    if (tally_.arrived().has(rank)) continue;
    if (tally_.empty() && open_ != 0) {
      changed_at_ = parts_.net.scheduler.now();
      step_ = arrival.step;
    }
    if (arrival.part) parts_.ledger.charge(uid(), arrival.part->data);
    tally_.add(arrival);
  }
  const Settings& settings = parts_.net.self.settings;
  if (tally_.result_bytes() > settings.max_result) {
    group_.fail(open_, result_too_large(settings));
  } else if (!tally_.agrees()) {
    tally_.decided() ? give_verdict() : judge_.start_within(Tally::kVotingTime);
  } else if (tally_.complete()) {
    close_round();
  }
  recharge();
}

// A result that went out while a daemon restarts would leave its ranks behind. After a Go nobody
// completes without them, and so the round can be made again.
void Coordinator::close_round() {
  const bool has_all = gathers_ && tally_.parts().size() == view().size();
  if (has_all && (open_ == 0 || tally_.operation() == Operation::kBarrier ||
                  (is_worth_gathering(open_, tally_) && all_answer()))) {
    const mesh::Result result = gathered_result(view(), open_, tally_);
    parts_.ledger.charge(uid(), result.body);
    for (const View::Host& host : view().hosts) parts_.peers.send(host.daemon.id, uid(), result);
  } else if (open_ == 0) {
    return group_.fail(0, {RDZV_PEER_FAILED, "a host did not send the payloads that it announced"});
  } else {
    go();
  }
  open_++;
  tally_ = Tally(view().size());
  troubles_.clear();
  changed_at_ = parts_.net.scheduler.now();
  open_diagnosis_.forget();
  closed_diagnosis_.forget();
}

void Coordinator::go() {
  const bool told = std::exchange(told_partners_, true);
  for (mesh::HostIndex host = 0; host < view().hosts.size(); host++) {
    mesh::Go go{view().id, open_, relay_for(tally_)};
    if (!told) go.partners = partners_of(host);
    parts_.peers.send(view().hosts[host].daemon.id, uid(), std::move(go));
  }
}

// Hosts in tunnels cost the root nothing more, since those before them share the result.
bool Coordinator::is_worth_gathering(mesh::Round round, const Tally& tally) const {
  const uint64_t copies = std::count_if(
      view().hosts.begin(), view().hosts.end(),
      [this](const View::Host& host) { return !parts_.peers.is_tunnelled(host.daemon.id); });
  const uint64_t size = gathered_size(view(), round, tally);
  return tally.is_light() &&
         size * std::max<uint64_t>(copies, 1) <= parts_.net.self.settings.relay_limit &&
         !parts_.ledger.check_memory(uid(), 2 * size);
}

bool Coordinator::all_answer() const {
  for (mesh::HostIndex host = 0; host < view().hosts.size(); host++) {
    if (!group_.problem(host).empty()) return false;
  }
  return true;
}

void Coordinator::give_verdict() {
  group_.fail(open_, tally_.disagreement(view().call_number(open_) - 1,
                                         [this](Rank rank) { return view().host_name(rank); }));
}

void Coordinator::handle(mesh::HostIndex from, const mesh::Depart& message) {
  if (!tally_.agrees()) give_verdict();
  if (message.departure != mesh::Departure::kTimedOut) return group_.on_depart(from, message);
  if (group_.is_over(message.round)) return;
  const mesh::Diagnosis& why = diagnose(message.round).latest();
  std::string text = group_.describe(from, message) + ": " + why.text;
  if (!message.trouble.empty()) {
    append_clause(text,
                  fmt::format("{} could not reach the root: {}", view().hosts[from].daemon.name,
                              message.trouble.substr(0, kLongestTrouble)));
  }
  group_.fail(message.round, {RDZV_TIMEOUT, text, why.missing});
}

void Coordinator::handle(mesh::HostIndex from, const mesh::Abort& message) {
  group_.on_abort(from, message);
}

void Coordinator::handle(mesh::HostIndex from, const mesh::Done& /*message*/) {
  group_.on_done(from, latest());
}

void Coordinator::handle(mesh::HostIndex from, const mesh::Ask& message) {
  if (message.round < open_) {
    troubles_[from] = message.trouble.substr(0, kLongestTrouble);
    if (message.trouble.empty()) troubles_.erase(from);
  }
  if (message.at_deadline && !tally_.agrees()) give_verdict();
  if (message.serial != 0) {
    mesh::Ask& question = questions_[from] = {
        .round = message.round, .serial = message.serial, .known = message.known};
    const size_t count = std::min(message.awaited.size(), kMostAwaitedTold);
    question.awaited.assign(message.awaited.begin(), message.awaited.begin() + count);
    answer_.start_within(0s);
  }
  recharge();
}

void Coordinator::lose(mesh::HostIndex host, const PeerLoss& loss) {
  if (loss.kind == PeerLoss::Kind::kGaveUp) return group_.on_given_up(host, latest(), loss.reason);
  group_.lose(host, latest(), loss.reason);
}

// For a small result, messages cost more than bytes, and the root already has a link to every host.
uint32_t Coordinator::relay_for(const Tally& tally) const {
  constexpr uint64_t kPerRank = 8;
  const uint64_t result = tally.result_bytes() + kPerRank * view().size();
  const uint64_t limit = parts_.net.self.settings.relay_limit / view().hosts.size();
  return relay_ && result <= limit ? *relay_ + 1 : 0;
}

void Coordinator::answer() {
  const auto entry = questions_.extract(questions_.begin());
  if (!questions_.empty()) answer_.start(0s);
  const mesh::Ask& question = entry.mapped();
  const View::Host& host = view().hosts[entry.key()];
  const CachedDiagnosis& found = diagnose(question.round);
  mesh::Report report = found.report(view().name, view().id, question.serial, question.known);
  mesh::Diagnosis& why = report.diagnosis;
  std::vector<std::string> awaited;
  for (const mesh::HostIndex index : question.awaited) {
    if (index < view().hosts.size()) awaited.push_back(view().hosts[index].daemon.name);
  }
  for (mesh::HostIndex index = 0;
       open_ == 0 && index < view().hosts.size() && awaited.size() < kMostAwaitedTold; index++) {
    const View::Host& other = view().hosts[index];
    if (!tally_.arrived().has(other.ranks.ranges()[0].first)) awaited.push_back(other.daemon.name);
  }
  if (found.latest().missing.empty() && !awaited.empty()) {
    why.brief = fmt::format("data from {}", fmt::join(awaited, ", "));
    append_clause(why.text, fmt::format("{} still waits for {}", host.daemon.name, why.brief));
  }
  answer_.spend(footprint(why) * 8 * kEffortPerByte);
  parts_.peers.send(host.daemon.id, uid(), std::move(report));
}

// Every rank has arrived for round 0, even while its payload is still awaited.
CachedDiagnosis& Coordinator::diagnose(mesh::Round round) {
  const bool open = round > latest();
  CachedDiagnosis& found = open ? open_diagnosis_ : closed_diagnosis_;
  found.get(parts_.net.scheduler.now(), answer_, view().size(),
            [&] { return make_diagnosis(open); });
  recharge();
  return found;
}

mesh::Diagnosis Coordinator::make_diagnosis(bool open) const {
  struct HostNews {
    std::string problem;
    std::array<std::optional<Findings::Cause>, 2> causes;  // by whether the rank has arrived
  };
  Findings findings;
  for (const auto& [host, trouble] : troubles_) findings.note(trouble);
  std::vector<HostNews> hosts(view().hosts.size());
  for (mesh::HostIndex host = 0; host < hosts.size(); host++)
    hosts[host].problem = group_.problem(host);
  for (Rank rank = 0; rank < view().size(); rank++) {
    auto& [problem, causes] = hosts[view().seats[rank].host];
    const bool arrived = !open || tally_.arrived().has(rank);
    if (arrived && problem.empty()) continue;
    std::optional<Findings::Cause>& cause = causes.at(arrived ? 1 : 0);
    if (!cause) {
      cause = findings.cause(
          view().host_name(rank),
          arrived ? "arrived, but then " + problem
                  : fmt::format("never arrived for the job's call number {}{}{}",
                                view().call_number(open_), problem.empty() ? "" : "; ", problem));
    }
    findings.add(*cause, rank);
  }
  return findings.diagnosis();
}

void Coordinator::recharge() {
  charge_.set(2 * sizeof(*this) + step_.size() + tally_.footprint() + open_diagnosis_.footprint() +
              closed_diagnosis_.footprint() +
              (troubles_.size() + questions_.size()) * kLongestTrouble);
}

JobStatus Coordinator::status() {
  JobStatus job{std::string(job_of(view().name.job)),
                uid(),
                false,
                view().size(),
                parts_.net.self.name(),
                open_ == 0       ? JobState::kExchanging
                : tally_.empty() ? JobState::kIdle
                                 : JobState::kWaiting};
  job.age_ms = to_ms(parts_.net.scheduler.now() - changed_at_);
  job.rounds = view().call_number(open_) - 1;
  job.step = step_;
  if (tally_.empty()) return job;
  const mesh::Diagnosis& why = (answer_.tired() ? open_diagnosis_ : diagnose(open_)).latest();
  job.missing = why.missing;
  job.detail = why.text;
  return job;
}

}  // namespace rdzv
