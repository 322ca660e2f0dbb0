#include "daemon/core/collective/coordinator.hpp"

#include <fmt/format.h>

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
      tally_(view().size()),
      step_(step_of(view().name.job)),
      changed_at_(parts.net.scheduler.now()),
      judge_(parts.net.scheduler, uid(), [this] { give_verdict(); }),
      answer_(parts.net.scheduler, uid(), [this] { answer(); }) {
  const size_t hosts = view().hosts.size();
  if (hosts > parts.net.self.settings.radix && hosts <= kMostRelayed) {
    relay_ = group_.active_host(parts.net.self.id);
  }
  recharge();
}

void Coordinator::start(const Tally& first) {
  const View& job = view();
  const auto count = static_cast<uint32_t>(job.hosts.size());
  const uint32_t radix = parts_.net.self.settings.radix;
  const auto own = group_.active_host(parts_.net.self.id);
  for (mesh::HostIndex index = 0; index < count; index++) {
    mesh::Start start{job.name, job.id,           job.size(),        {}, index, count, radix,
                      {},       relay_for(first), own ? *own + 1 : 0};
    for (const Rank rank : job.hosts[index].ranks.list()) {
      start.seats.push_back({rank, job.seats[rank].ticket});
    }
    if (job.roster != 0) start.lasting = {job.roster, job.resumed_from};
    if (job.roster != 0 && !job.resumed_from) {
      start.lasting->addresses = for_roster(job.hosts[index].daemon).addresses;
    }
    std::vector<mesh::HostIndex> partners = Schedule(index, count, radix).partners();
    if (relay_ == index) {
      partners = all_hosts_but(index, count);
    } else if (relay_) {
      partners.push_back(*relay_);
    }
    for (const mesh::HostIndex partner : partners) {
      start.partners.push_back({partner, job.hosts[partner].daemon});
    }
    parts_.peers.send(job.hosts[index].daemon.id, uid(), std::move(start));
  }
}

void Coordinator::handle(mesh::HostIndex from, const mesh::Arrive& message) {
  if (message.round != open_ || group_.state() != Group::State::kRunning) return;
  Tally news(view().size());
  for (const mesh::Arrival& arrival : message.arrivals) {
    const Rank rank = arrival.rank;
    if (rank >= view().size() || view().seats[rank].host != from) continue;
    if (!tally_.arrived().has(rank) && !news.arrived().has(rank)) news.add(arrival);
  }
  if (news.empty()) return;
  if (tally_.empty()) {
    changed_at_ = parts_.net.scheduler.now();
    step_ = news.step();
  }
  tally_.merge(news);
  const Settings& settings = parts_.net.self.settings;
  if (tally_.result_bytes() > settings.max_result) {
    group_.fail(open_, result_too_large(settings));
  } else if (!tally_.agrees()) {
    tally_.decided() ? give_verdict() : judge_.start_within(Tally::kVotingTime);
  } else if (tally_.complete()) {
    go();
  }
  recharge();
}

void Coordinator::go() {
  const mesh::Go go{view().id, open_++, relay_for(tally_)};
  for (const View::Host& host : view().hosts) parts_.peers.send(host.daemon.id, uid(), go);
  tally_ = Tally(view().size());
  troubles_.clear();
  changed_at_ = parts_.net.scheduler.now();
  open_diagnosis_.forget();
  closed_diagnosis_.forget();
}

void Coordinator::give_verdict() {
  group_.fail(open_, tally_.disagreement(view().call_number(open_) - 1,
                                         [this](Rank rank) { return view().host_name(rank); }));
}

void Coordinator::handle(mesh::HostIndex from, const mesh::Depart& message) {
  if (!tally_.agrees()) give_verdict();
  if (message.departure != mesh::Departure::kTimedOut) return group_.on_depart(from, message);
  if (group_.is_over(message.round)) return;
  const mesh::Diagnosis& why = diagnose(message.round);
  group_.fail(message.round,
              {RDZV_TIMEOUT, group_.describe(from, message) + ": " + why.text, why.missing});
}

void Coordinator::handle(mesh::HostIndex from, const mesh::Abort& message) {
  group_.on_abort(from, message);
}

void Coordinator::handle(mesh::HostIndex from, const mesh::Done& /*message*/) {
  group_.on_done(from, open_ - 1);
}

void Coordinator::handle(mesh::HostIndex from, const mesh::Ask& message) {
  if (message.round < open_) {
    troubles_[from] = message.trouble.substr(0, kLongestTrouble);
    if (message.trouble.empty()) troubles_.erase(from);
  }
  if (message.at_deadline && !tally_.agrees()) give_verdict();
  if (message.serial != 0) {
    mesh::Ask& question = questions_[from] = {.round = message.round, .serial = message.serial};
    const size_t count = std::min(message.awaited.size(), kMostAwaitedTold);
    question.awaited.assign(message.awaited.begin(), message.awaited.begin() + count);
    answer_.start_within(0s);
  }
  recharge();
}

// Nothing more can be expected of that host, not even that it reads the job's end.
void Coordinator::handle(mesh::HostIndex from, const mesh::Unreadable& message) {
  group_.fail(open_ - 1, {RDZV_UNSUPPORTED, message.text});
  group_.on_done(from, open_ - 1);
}

void Coordinator::lose(mesh::HostIndex host, const PeerLoss& loss) {
  if (loss.kind == PeerLoss::Kind::kGaveUp) return group_.on_given_up(host, open_ - 1, loss.reason);
  group_.lose(host, open_ - 1, loss.reason);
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
  mesh::Report report{view().name, view().id, question.serial, diagnose(question.round)};
  mesh::Diagnosis& why = report.diagnosis;
  std::vector<std::string> awaited;
  for (const mesh::HostIndex index : question.awaited) {
    if (index < view().hosts.size()) awaited.push_back(view().hosts[index].daemon.name);
  }
  if (why.missing.empty() && !awaited.empty()) {
    why.brief = fmt::format("data from {}", fmt::join(awaited, ", "));
    append_clause(why.text, fmt::format("{} still waits for {}", host.daemon.name, why.brief));
  }
  answer_.spend(footprint(why) * 8 * kEffortPerByte);
  parts_.peers.send(host.daemon.id, uid(), std::move(report));
}

const mesh::Diagnosis& Coordinator::diagnose(mesh::Round round) {
  const bool open = round >= open_;
  const mesh::Diagnosis& why = (open ? open_diagnosis_ : closed_diagnosis_)
                                   .get(parts_.net.scheduler.now(), answer_, view().size(),
                                        [&] { return make_diagnosis(open); });
  recharge();
  return why;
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
                tally_.empty() ? JobState::kIdle : JobState::kWaiting};
  job.age_ms = to_ms(parts_.net.scheduler.now() - changed_at_);
  job.rounds = view().call_number(open_) - 1;
  job.step = step_;
  if (tally_.empty()) return job;
  const mesh::Diagnosis& why = answer_.tired() ? open_diagnosis_.latest() : diagnose(open_);
  job.missing = why.missing;
  job.detail = why.text;
  return job;
}

}  // namespace rdzv
