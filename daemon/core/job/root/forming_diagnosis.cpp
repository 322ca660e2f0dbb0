// How a forming group finds out, and tells, why it has not formed.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/text.hpp"
#include "daemon/core/job/root/forming_group.hpp"

namespace rdzv {
namespace {
// A job that had ended this long before a rank came is not the one that the rank was late for.
constexpr Duration kLatest = 60s;

constexpr const char* kNameThem = "Give each launch a name of its own, as with RDMA_RENDEZVOUS_JOB";

Error in_doubt(const std::optional<Difference>& difference) {
  const Difference shown = difference.value_or(Difference{"their evidence"});
  return {
      RDZV_MISMATCH,
      fmt::format("two launches have this name, one with {0} {1} and one with {0} {2}, and some "
                  "ranks do not show which is theirs. {3}",
                  printable(shown.what), quote(shown.one), quote(shown.other), kNameThem)};
}

}  // namespace

Error FormingGroup::duplicate(const Holder& holder, const Holder& contender) const {
  const Rank rank = holder.claim.arrival.rank;
  return {RDZV_DUPLICATE_RANK,
          fmt::format("rank {} is already held by pid {} on {}, so pid {} on {} cannot have it. "
                      "Give each process its own rank, and each job its own name",
                      rank, holder.claim.pid, parts_.peers.name_of(holder.host),
                      contender.claim.pid, parts_.peers.name_of(contender.host)),
          {rank}};
}

Error FormingGroup::sizes_differ(const Holder& newcomer) const {
  const auto& [other, first] = *holders_.begin();
  const Rank rank = newcomer.claim.arrival.rank;
  return {RDZV_MISMATCH,
          fmt::format("rank {} ({}) says that the size is {}, but rank {} ({}) says {}. Are two "
                      "jobs using one name?",
                      other, parts_.peers.name_of(first.host), tally_.size(), rank,
                      parts_.peers.name_of(newcomer.host), newcomer.claim.size),
          {other, rank}};
}

void FormingGroup::doubt(const Clues& other) {
  cancel(in_doubt(first_difference(other, evidence_.clues())));
}

Error FormingGroup::either_or(const FormingGroup& other) const {
  return in_doubt(first_difference(evidence_.clues(), other.evidence_.clues()));
}

// Empty unless a rank that is missing here waits, or has waited, in that group.
std::string FormingGroup::tell_of(const FormingGroup& other, const RankSet& missing) const {
  if (other.tally_.size() != tally_.size()) return "";
  const auto difference = first_difference(evidence_.clues(), other.evidence_.clues());
  if (!difference || (other.empty() && other.absences_.empty())) return "";
  const Rank rank = other.empty() ? other.absences_.begin()->first : other.holders_.begin()->first;
  if (!missing.has(rank)) return "";
  const std::string& host = other.empty() ? other.absences_.at(rank).host
                                          : other.hosts_.at(other.holders_.at(rank).host).name;
  return fmt::format(
      "but rank {} {} on {} as another launch, whose {} is {} and not {}. If they are one {}", rank,
      other.empty() ? "waited" : "is waiting", host, printable(difference->what),
      quote(difference->other), quote(difference->one),
      difference->what == kLaunchersName
          ? "job, give each process its rank, as with RDMA_RENDEZVOUS_RANK"
          : "launch, give all its ranks a name of your own, as with RDMA_RENDEZVOUS_JOB");
}

mesh::JobName FormingGroup::full_name() const {
  return {name_.uid, name_.job, write_evidence(evidence_.clues())};
}

void FormingGroup::expect(const Bytes& placement) {
  if (expectation_ || empty() || parts_.ledger.check_memory(name_.uid, placement.footprint()))
    return;
  parts_.ledger.charge(name_.uid, placement_ = placement);
  investigate_.start(0s);
}

void FormingGroup::investigate() {
  investigating_ = true;
  investigate_.start(1s);
  if (!earlier_) {
    earlier_ = parts_.records.latest(name_);
    earlier_bytes_ = earlier_ ? earlier_->lineup->footprint() : 0;
    charge_.add(earlier_bytes_);
  }
  if (!placement_.empty()) {
    expectation_ = std::make_unique<Expectation>(parts_.net, parts_.ledger, name_.uid,
                                                 std::exchange(placement_, {}), tally_.size());
    for (const auto& [rank, holder] : holders_) {
      expectation_->found(rank, hosts_.at(holder.host).name);
    }
    investigate_.spend(expectation_->weight() * kEffortPerItem);
    diagnosis_.forget();
    return investigate_.start(0s);
  }
  if (expectation_) {
    std::set<std::string> names;
    for (const auto& [id, presence] : hosts_) names.insert(presence.name);
    investigate_.spend(expectation_->weight() * kEffortPerItem / 2);
    return expectation_->check(tally_.arrived().to_set(), names);
  }
  // One copy is enough. From every host, the root's traffic would grow with their square.
  const auto knows = std::find_if(holders_.begin(), holders_.end(), [](const auto& entry) {
    return entry.second.claim.has_placement;
  });
  if (knows == holders_.end()) return;
  parts_.peers.send(knows->second.host, name_.uid, mesh::WantPlacement{full_name()});
}

void FormingGroup::ask(mesh::DaemonId host, const mesh::Ask& question) {
  Question& latest = questions_[host];
  latest = {question.serial, latest.at_deadline || question.at_deadline, question.known};
  if (!std::exchange(investigating_, true)) investigate_.start_within(0s);
  answer_.start_within(0s);
}

void FormingGroup::answer() {
  const auto [host, question] = *questions_.begin();
  questions_.erase(host);
  if (!questions_.empty()) answer_.start(0s);
  const RankSet& missing = diagnose().missing;
  mesh::Report report = diagnosis_.report(full_name(), 0, question.serial, question.known);
  mesh::Diagnosis& why = report.diagnosis;
  if (question.at_deadline) {
    near_misses_.explain({name_, tally_.size(), missing, parts_.net.self.id, true}, why.text);
    for (const FormingGroup* other : owner_.named(name_)) {
      answer_.spend(kEffortPerItem);
      const std::string clause = other == this ? "" : tell_of(*other, missing);
      if (clause.empty()) continue;
      append_clause(why.text, clause);
      break;
    }
    answer_.spend(8 * kEffortPerMessage);
  }
  answer_.spend(footprint(why) * 8 * kEffortPerByte);
  parts_.peers.send(host, name_.uid, std::move(report));
}

const mesh::Diagnosis& FormingGroup::diagnose() {
  const size_t work = tally_.arrived().ranges().size() + absences_.size() + 4 * hosts_.size() +
                      (expectation_ ? expectation_->weight() : 0);
  const size_t before = diagnosis_.footprint();
  const mesh::Diagnosis& why =
      diagnosis_.get(now(), answer_, work, [this] { return make_diagnosis(); });
  charge_.set(charge_.bytes() - std::min<uint64_t>(before, charge_.bytes()) + footprint(why));
  return why;
}

// The ranks that have come, if they are too few to be a new run of the job that started before.
std::optional<RankSet> FormingGroup::latecomers() const {
  if (!earlier_ || earlier_->lineup->size() != tally_.size() || empty()) return std::nullopt;
  if (earlier_->ended && *earlier_->ended + kLatest < opened_at_) return std::nullopt;
  if (2 * (holders_.size() + absences_.size()) > tally_.size()) return std::nullopt;
  return tally_.arrived().to_set();
}

mesh::Diagnosis FormingGroup::make_diagnosis() const {
  Findings findings;
  const std::optional<RankSet> late = latecomers();
  if (late) findings.lead(earlier_->explain_to_latecomers(*late, now()));
  std::optional<Expectation::Reporter> expected;
  if (expectation_) expected.emplace(*expectation_, findings);
  std::map<mesh::DaemonId, std::string> problems;
  for (const auto& [id, presence] : hosts_) {
    if (std::string problem = parts_.peers.problem(id); !problem.empty()) problems[id] = problem;
  }
  const auto& held = tally_.arrived().ranges();
  auto range = held.begin();
  auto absence = absences_.begin();
  const uint32_t size = tally_.size();
  for (Rank rank = 0; rank < size;) {
    const Rank next = std::min(range == held.end() ? size : range->first,
                               absence == absences_.end() ? size : absence->first);
    if (late) {
      findings.missing(rank, next - rank, "", "joined that job, and no other since");
    } else if (expected) {
      expected->add_missing(rank, next - rank);
    } else {
      findings.missing(rank, next - rank, "", "never arrived");
    }
    if ((rank = next) == size) break;
    if (range == held.end() || range->first != rank) {
      const Absence& gone = (absence++)->second;
      findings.add(findings.cause(gone.host, *gone.cause, gone.blame), rank++);
      continue;
    }
    for (; !problems.empty() && rank < range->second; rank++) {
      const auto problem = problems.find(holders_.at(rank).host);
      if (problem == problems.end()) continue;
      findings.missing(rank, 1, hosts_.at(problem->first).name,
                       "arrived, but then " + problem->second);
    }
    rank = (range++)->second;
  }
  if (expected) expected->add_notes();
  if (!tally_.agrees()) {
    const auto host_of = [this](Rank rank) { return hosts_.at(holders_.at(rank).host).name; };
    findings.note(tally_.disagreement(0, host_of).message);
  }
  if (const std::string refusal = parts_.peers.refusal_since(opened_at_); !refusal.empty()) {
    findings.note("meanwhile the root refused a connection: " + refusal);
  }
  return findings.diagnosis();
}

std::optional<Sighting> FormingGroup::sighting() const {
  if (empty()) return std::nullopt;
  const Self& self = parts_.net.self;
  return Sighting{tally_.size(), tally_.arrived().to_set(),
                  hosts_.at(holders_.begin()->second.host).name, self.id, self.name()};
}

JobStatus FormingGroup::status() {
  JobStatus job{std::string(job_of(name_.job)), name_.uid, false, tally_.size(), settings().name};
  job.age_ms = to_ms(now() - opened_at_);
  job.step = step_of(name_.job);
  const mesh::Diagnosis& why = answer_.tired() ? diagnosis_.latest() : diagnose();
  job.missing = why.missing;
  job.detail = why.text;
  return job;
}

}  // namespace rdzv
