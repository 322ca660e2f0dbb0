// The sentences that the text and the page share.
#include "client/cli/check/report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "client/cli/check/counters.hpp"
#include "client/cli/check/survey.hpp"
#include "client/verbs/failures.hpp"

namespace rdzv::check {
namespace {

constexpr size_t kMostListed = 40;
constexpr size_t kMostInVerdict = 8;

// A message gives its cause in the first sentence, and the remedy after that.
std::string cut(const std::string& message, Length length) {
  return length == Length::kFull ? message : message.substr(0, message.find(". "));
}

std::string verdict_words(Verdict verdict) {
  return verdict == Verdict::kCutOff     ? "cut off"
         : verdict == Verdict::kMismatch ? "mismatched"
         : verdict == Verdict::kUntested ? "not tested"
                                         : verdict_name(verdict);
}

std::string these_are(const std::vector<std::string>& labels, Verdict verdict) {
  return fmt::format("{} {} {}", some_of(labels), labels.size() == 1 ? "is" : "are",
                     verdict_words(verdict));
}

const char* pairs_word(size_t count) { return count == 1 ? "pair" : "pairs"; }

}  // namespace

const char* step_name(Step step) {
  constexpr std::array kNames{"connect", "write", "read", "send", "receive"};
  return kNames.at(static_cast<size_t>(step));
}

std::string cause_of(const Trial& trial) {
  return trial.finding().cause.empty() ? "not tried, since a rank cannot use RDMA"
                                       : trial.finding().cause;
}

std::string microseconds(uint64_t ns) {
  return fmt::format("{:.1f}", static_cast<double>(ns) / 1e3);
}

Report::Report(const Fabric& fabric) : fabric_(fabric) {
  for (const Trial& trial : fabric.trials) {
    if (trial.retest) continue;
    if (!trial.passed() && !is_explained(trial)) broken_.push_back(&trial);
    if (trial.kind != Kind::kReach) continue;
    pairs_.push_back(&trial);
    if (!trial.passed()) failed_++;
  }
  if (!fabric.refusal.empty() && verdict().empty())
    refusal_ = "connect_all would fail: " + fabric.refusal;
}

bool Report::is_explained(const Trial& trial) const {
  return !fabric_.can_run(trial) || std::ranges::any_of(trial.testers, [&](size_t tester) {
    const Port& port = fabric_.ports[fabric_.testers[tester].port.value_or(0)];
    return (port.blamed && (port.verdict != Verdict::kSlow || trial.kind == Kind::kSpeed)) ||
           port.verdict == Verdict::kCutOff;
  });
}

bool Report::any_port() const {
  return std::ranges::any_of(fabric_.testers,
                             [](const Tester& tester) { return tester.problem.empty(); });
}

std::string Report::problems(Length length) const {
  std::map<Rank, verbs::Failure> failures;
  for (const Tester& tester : fabric_.testers) {
    if (!tester.problem.empty()) failures[tester.rank] = {tester.host, cut(tester.problem, length)};
  }
  return verbs::summarise(failures);
}

// "rank 3 (node2)", with the port where that is in doubt.
std::string Report::name(size_t index) const {
  const Tester& tester = fabric_.testers[index];
  const bool several = fabric_.ports.size() > fabric_.host_count;
  return fmt::format("rank {} ({})", tester.rank,
                     several && tester.port ? fabric_.ports[*tester.port].label() : tester.host);
}

std::string Report::verdict(Length length) const {
  std::vector<std::string> parts;
  if (any_port()) {
    std::map<Verdict, std::vector<std::string>> faulty;
    for (const Port& port : fabric_.ports) {
      if (port.is_faulty()) faulty[port.verdict].push_back(port.label());
    }
    std::vector<std::string> names;
    for (size_t i = 0; i < std::min(broken_.size(), kMostInVerdict); i++) {
      names.push_back(fmt::format("{}<->{}{}", fabric_.testers[broken_[i]->testers[0]].rank,
                                  fabric_.testers[broken_[i]->testers[1]].rank,
                                  broken_[i]->kind == Kind::kSpeed ? " failed under load" : ""));
    }
    if (broken_.size() > kMostInVerdict) names.emplace_back("...");
    parts.push_back(fmt::to_string(fmt::join(names, ", ")));
    for (const auto& [kind, labels] : faulty) {
      if (kind != Verdict::kMismatch) parts.push_back(these_are(labels, kind));
    }
    for (const std::string& mismatch : fabric_.mismatches) parts.push_back(cut(mismatch, length));
  }
  parts.push_back(problems(length));
  parts.push_back(fabric_.missing_message);
  parts.push_back(cut(refusal_, length));
  std::erase(parts, "");
  std::string all = fmt::to_string(fmt::join(parts, "; "));
  if (failed_ == 0 || !any_port()) return all;
  return fmt::format("{} of {} {} failed: {}", failed_, pairs_.size(), pairs_word(pairs_.size()),
                     all);
}

// Ports of which the same is to be said share a line.
void Report::remark_on_ports(std::vector<Remark>& remarks, bool faulty) const {
  std::map<std::tuple<bool, Verdict, std::string>, std::vector<std::string>> groups;
  for (const Port& port : fabric_.ports) {
    if (port.verdict == Verdict::kOk || port.verdict == Verdict::kMismatch ||
        port.is_faulty() != faulty)
      continue;
    const std::string detail =
        !faulty && !port.advice.empty() ? port.detail + ". " + port.advice : port.detail;
    groups[{!port.blamed, port.verdict, detail}].push_back(port.label());
  }
  size_t shown = 0;
  for (const auto& [key, labels] : groups) {
    const char* level = faulty ? "FAIL" : "NOTE";
    if (shown++ == kMostListed)
      return remarks.push_back({level, "... and more ports, which --json lists"});
    remarks.push_back({level, these_are(labels, std::get<1>(key)) + ": " + std::get<2>(key)});
  }
}

void Report::remark_on_pairs(std::vector<Remark>& remarks) const {
  for (size_t i = 0; i < std::min(broken_.size(), kMostListed); i++) {
    const Trial& trial = *broken_[i];
    remarks.push_back(
        {"FAIL", fmt::format("{} with {}: {}: {}", name(trial.testers[trial.witness()]),
                             name(trial.testers[1 - trial.witness()]),
                             step_name(trial.finding().step), cause_of(trial))});
  }
  if (broken_.size() > kMostListed)
    remarks.push_back({"FAIL", fmt::format("... and {} more pairs, which --json lists",
                                           broken_.size() - kMostListed)});
}

// Retries say nothing against a port that was paired with a faulty one.
void Report::remark_on_counters(std::vector<Remark>& remarks) const {
  std::vector<bool> excused(fabric_.ports.size(), fabric_.tried_others);
  for (const Trial& trial : fabric_.trials) {
    if (!fabric_.can_run(trial)) continue;
    const size_t a = fabric_.testers[trial.testers[0]].port.value_or(0);
    const size_t b = fabric_.testers[trial.testers[1]].port.value_or(0);
    if (fabric_.ports[b].is_faulty() && !fabric_.ports[a].is_faulty()) excused[a] = true;
    if (fabric_.ports[a].is_faulty() && !fabric_.ports[b].is_faulty()) excused[b] = true;
  }
  std::map<std::string, std::multimap<uint64_t, std::string, std::greater<>>> by_counter;
  for (size_t index = 0; index < fabric_.ports.size(); index++) {
    for (const auto& [counter, rise] : fabric_.ports[index].risen) {
      if (!excused[index] || !counts_retries(counter))
        by_counter[counter].emplace(rise, fabric_.ports[index].label());
    }
  }
  for (const auto& [counter, rises] : by_counter) {
    std::vector<std::string> names;
    for (const auto& [rise, label] : rises) names.push_back(fmt::format("{} by {}", label, rise));
    remarks.push_back({"WARN", fmt::format("the counter {} rose on {}", counter, some_of(names))});
  }
}

std::vector<Report::Remark> Report::remarks() const {
  std::vector<Remark> remarks;
  if (!fabric_.missing.empty()) remarks.push_back({"FAIL", fabric_.missing_message});
  if (const std::string unusable = problems(Length::kFull); !unusable.empty())
    remarks.push_back({"FAIL", unusable});
  for (const std::string& mismatch : fabric_.mismatches) remarks.push_back({"FAIL", mismatch});
  if (!refusal_.empty()) remarks.push_back({"FAIL", refusal_});
  remark_on_ports(remarks, true);
  remark_on_pairs(remarks);
  for (const std::string& note : fabric_.notes) remarks.push_back({"WARN", note});
  remark_on_counters(remarks);
  remark_on_ports(remarks, false);
  return remarks;
}

std::vector<std::string> Report::advice() const {
  std::set<std::string> lines;
  for (const Port& port : fabric_.ports) {
    if (!port.is_faulty() || port.advice.empty()) continue;
    lines.insert(port.facts.problem.empty() ? port.advice
                                            : fmt::format("Where a port is {}: {}",
                                                          verdict_name(port.verdict), port.advice));
  }
  for (const Trial* trial : broken_) {
    if (trial->kind == Kind::kSpeed) {
      lines.insert(
          "Where a pair fails only under load: look at flow control, the traffic class and the "
          "switches' drop counters");
      continue;
    }
    lines.insert(
        advice_for(trial->finding().fault,
                   fabric_.ports[fabric_.testers[trial->testers[0]].port.value_or(0)].facts));
  }
  lines.erase("");
  return {lines.begin(), lines.end()};
}

std::vector<std::string> Report::totals() const {
  std::vector<std::string> lines;
  if (fabric_.reach.tried < fabric_.reach.possible) {
    lines.push_back(fmt::format("The pairs are a sample: {} of {}, with every port in it.",
                                fabric_.reach.tried, fabric_.reach.possible));
  }
  if (fabric_.speed && fabric_.speed->tried < fabric_.speed->possible) {
    lines.push_back(fmt::format("Bandwidth was measured on a sample: {} of {} pairs.",
                                fabric_.speed->tried, fabric_.speed->possible));
  }
  if (fabric_.host_count == 1 && (fabric_.all_devices || fabric_.speed)) {
    lines.emplace_back(
        "All ranks are on one host, so no cable was tested and no bandwidth is judged.");
  }
  lines.push_back(fmt::format("{} of {} {} passed a send, an RDMA write and an RDMA read.",
                              pairs_.size() - failed_, pairs_.size(), pairs_word(pairs_.size())));
  return lines;
}

}  // namespace rdzv::check
