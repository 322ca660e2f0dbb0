#include "tests/simulation/referee.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "proto/result_table.hpp"

namespace rdzv::sim {
namespace {

bool same_job(const Process& a, const Process& b) {
  return a.job_name() == b.job_name() && a.script().uid == b.script().uid && a.size() == b.size();
}

// A per-peer exchange leaves some pairs out.
bool addresses(Rank from, Rank to, size_t round) { return (2 * from + to + round) % 5 != 0; }

Kind kind_of(const Process& process) {
  return process.pairwise() || process.rank() % 2 == 0 ? Kind::kJson : Kind::kBytes;
}

void insist(bool holds, const Process& process, std::string_view otherwise) {
  if (holds) return;
  throw Violation(fmt::format("{}, call {}: {}", process.title(), process.completed(), otherwise));
}

}  // namespace

std::string Referee::payload(size_t serial, Rank destination) const {
  std::string text = fmt::format("\"{} to {}", serial, destination);
  text.append(calls_[serial].padding, static_cast<char>('a' + serial % 26));
  return text += '"';
}

std::vector<Part> Referee::on_call(const Process& process) {
  const size_t serial = calls_.size();
  const size_t previous = std::exchange(latest_call_[&process], serial);
  // Now and then one that travels in several pieces, or that fills a link's window.
  size_t padding = least_padding + world_.below(100);
  if (world_.below(300) == 0) padding = 70'000;
  if (world_.below(5000) == 0 && process.size() <= 4) padding = 1'200'000;
  Call& call = calls_.emplace_back(Call{&process, process.completed(), padding});
  call.first = call.round == 0 ? &call : calls_[previous].first;
  serial_of_[&call] = serial;
  if (after_call) after_call();

  const Rank rank = process.rank();
  if (process.operation() == Operation::kExchange) {
    return {{0, kind_of(process), Bytes(payload(serial, 0))}};
  }
  std::vector<Part> parts;
  for (Rank to = 0; process.operation() == Operation::kEach && to < process.size(); to++) {
    if (!addresses(rank, to, process.completed())) continue;
    parts.push_back({to, kind_of(process), Bytes(payload(serial, to))});
  }
  return parts;
}

void Referee::on_result(const Process& process, const SharedTable& table) {
  results_++;
  if (!judges(process)) return;
  insist(process.pairwise() || process.roster() != nullptr, process, "it got no roster");
  if (only_passes(process.operation())) return check_barrier(process);
  Company calls = identify(process, *table);
  const Call* own = &calls_[latest_call_.at(&process)];
  const Call* shown = std::exchange(calls[process.rank()], own);
  insist(shown == nullptr || shown == own, process, "its own entry is another call's");
  if (process.pairwise() && pairwise_rounds_can_mix) return;

  Company members;
  for (const Call* call : calls) members.push_back(call ? call->first : nullptr);
  for (const Call* call : calls) {
    if (call == nullptr) continue;
    insist(call->round == own->round, process, "rounds are mixed");
    insist(merge(calls_[serial_of_.at(call)].company, calls), process,
           "it disagrees with another rank's result");
    insist(merge(members_[call->first], members), process, "the job's members have changed");
  }
}

void Referee::on_roster(const Process& process) {
  Roster roster = *process.roster();
  if (!judges(process)) return;
  roster.root.addresses.clear();  // each host lists first the one that it uses
  const Bytes bytes = encode_roster(roster);
  insist(rosters_.try_emplace(roster.id, bytes.view()).first->second == bytes.view(), process,
         "it has another view of its job");
  insist(seated_.try_emplace({roster.id, process.rank()}, &process).second, process,
         "another process has its rank");
}

void Referee::on_subgroup(const Process& process, const Place* subgroup) {
  results_++;
  if (!judges(process)) return;
  check_barrier(process);
  const Split& split = process.script().split.value();
  const int64_t color = split.color_of(process.rank());
  std::vector<Rank> expected;
  for (Rank rank = 0; color != RDZV_NO_COLOR && rank < process.size(); rank++) {
    if (split.color_of(rank) == color) expected.push_back(rank);
  }
  if (split.shuffles) std::reverse(expected.begin(), expected.end());
  std::vector<Rank> members;
  for (Rank rank = 0; subgroup != nullptr && rank < subgroup->roster().size; rank++) {
    members.push_back(subgroup->previous_rank(rank).value());
  }
  insist(members == expected, process, "its subgroup has other members");
  insist(subgroup == nullptr || members[subgroup->rank()] == process.rank(), process,
         "it has another's rank in its subgroup");
}

void Referee::on_successor(const Process& process, const Roster* parent, const Roster& next) {
  if (!judges(process)) return;
  const Roster::Descent& descent = next.descent.value();
  insist(successors_.try_emplace(descent.parent, next.id).first->second == next.id, process,
         "its job has a second successor");
  if (parent == nullptr) return;
  insist(descent.parent == parent->id, process, "that is the successor of another job");
  uint64_t rivals = 0;
  for (Rank rank = 0; rank < parent->size && !expects_evictions; rank++) {
    const auto member = seated_.find({parent->id, rank});
    rivals += !descent.survivors.has(rank) && member != seated_.end() && !member->second->ended();
  }
  insist(descent.survivors.count() >= rivals, process, "a minority of the living went on");
  insist(descent.rounds <= process.completed() && process.completed() <= descent.rounds + 1,
         process, "the successor is wrong about the rounds that were completed");
}

void Referee::on_losses(const Process& process) {
  if (!judges(process)) return;
  const Losses& losses = process.watcher()->losses();
  for (const Rank rank :
       Losses{losses.died, expects_evictions ? RankSet() : losses.left}.all().list()) {
    const auto member = seated_.find({process.roster()->id, rank});
    insist(member == seated_.end() || member->second->ended(), process,
           fmt::format("it is told that {}, but rank {} is still there", losses.text(), rank));
  }
}

void Referee::on_error(const Process& process, const Error& error) {
  if (!judges(process)) return;
  insist(error.code != RDZV_INTERNAL && !error.message.starts_with("cannot understand"), process,
         error.message);
}

Referee::Company Referee::identify(const Process& process, const Rope& table) const {
  const std::string bytes = table.flatten();
  const ResultTable entries(bytes);
  const bool each = process.operation() == Operation::kEach;
  Company calls(process.size());
  size_t expected = 0;
  for (Rank rank = 0; rank < calls.size(); rank++) {
    if (each && !addresses(rank, process.rank(), process.completed())) continue;
    expected++;
    const ResultTable::Entry entry = entries.from(rank).value_or(ResultTable::Entry());
    insist(entry.data.size() > 2, process, "an entry is missing");
    const size_t serial = std::strtoull(entry.data.data() + 1, nullptr, 10);
    insist(serial < calls_.size() && entry.data == payload(serial, each ? process.rank() : 0),
           process, "an entry is not what any rank gave");
    const Process& source = *calls_[serial].process;
    insist(same_job(source, process), process, "an entry is from another job");
    insist(source.rank() == rank, process, "an entry is from another rank");
    insist(entry.kind == kind_of(source), process, "an entry has changed its kind");
    calls[rank] = &calls_[serial];
  }
  insist(entries.count() == expected, process, "there are too many entries");
  return calls;
}

void Referee::check_barrier(const Process& process) const {
  const auto members = members_.find(calls_[latest_call_.at(&process)].first);
  std::vector<bool> entered(process.size());
  for (const Call& call : calls_) {
    const Process& other = *call.process;
    if (call.round != process.completed() || !same_job(other, process)) continue;
    const Call* member = members == members_.end() ? nullptr : members->second[other.rank()];
    if (member == nullptr || member == call.first) entered[other.rank()] = true;
  }
  insist(std::count(entered.begin(), entered.end(), false) == 0, process,
         "it passed a barrier that another rank had not entered");
}

bool Referee::merge(Company& known, const Company& seen) {
  known.resize(seen.size());
  for (size_t rank = 0; rank < seen.size(); rank++) {
    if (seen[rank] == nullptr) continue;
    if (known[rank] != nullptr && known[rank] != seen[rank]) return false;
    known[rank] = seen[rank];
  }
  return true;
}

}  // namespace rdzv::sim
