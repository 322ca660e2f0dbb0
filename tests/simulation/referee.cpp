#include "tests/simulation/referee.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "proto/result_table.hpp"

namespace rdzv::sim {
namespace {

uint32_t size_of(const Process& process) {
  const auto& member = process.script().member;
  return process.pairwise() ? std::get<PairwiseRank>(member).hosts.size()
                            : std::get<MeshRank>(member).size;
}

bool same_job(const Process& a, const Process& b) {
  return a.job_name() == b.job_name() && a.script().uid == b.script().uid &&
         size_of(a) == size_of(b);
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
  const size_t serial = latest_call_[&process] = calls_.size();
  // Now and then one that travels in several pieces, or that fills a link's window.
  size_t padding = world_.below(100);
  if (world_.below(300) == 0) padding = 70'000;
  if (world_.below(5000) == 0 && size_of(process) <= 4) padding = 1'200'000;
  serial_of_[&calls_.emplace_back(Call{&process, process.completed(), padding})] = serial;
  if (after_call) after_call();

  const Rank rank = process.rank();
  if (process.operation() == Operation::kExchange) {
    return {{0, kind_of(process), Bytes(payload(serial, 0))}};
  }
  std::vector<Part> parts;
  for (Rank to = 0; process.operation() == Operation::kEach && to < size_of(process); to++) {
    if (!addresses(rank, to, process.completed())) continue;
    parts.push_back({to, kind_of(process), Bytes(payload(serial, to))});
  }
  return parts;
}

void Referee::on_result(const Process& process, const SharedTable& table) {
  results_++;
  if (process.operation() == Operation::kBarrier) return check_barrier(process);
  Company<Call> calls = identify(process, *table);
  const Call* own = &calls_[latest_call_.at(&process)];
  const Call* shown = std::exchange(calls[process.rank()], own);
  insist(shown == nullptr || shown == own, process, "its own entry is another call's");
  if (process.pairwise() && pairwise_rounds_can_mix) return;

  Company<Process> processes;
  for (const Call* call : calls) processes.push_back(call ? call->process : nullptr);
  for (const Call* call : calls) {
    if (call == nullptr) continue;
    insist(call->round == own->round, process, "rounds are mixed");
    insist(merge(calls_[serial_of_.at(call)].company, calls), process,
           "it disagrees with another rank's result");
    insist(merge(members_[call->process], processes), process, "the job's members have changed");
  }
}

void Referee::on_successor(const Process& process, const Bytes& roster) {
  const Roster next = decode_roster(roster);
  const Roster::Descent& descent = next.descent.value();
  const std::string& first = successors_.try_emplace(descent.parent, roster.view()).first->second;
  insist(decode_roster(Bytes(first)).id == next.id, process, "its job has a second successor");
  insist(first == roster.view(), process, "it has another view of the successor");
  std::optional<Rank> rank = process.rank();
  if (const auto& parent = process.roster()) {
    insist(descent.parent == parent->id, process, "that is the successor of another job");
    insist(2 * descent.survivors.count() > parent->size, process, "a minority went on");
    insist(descent.rounds <= process.completed() && process.completed() <= descent.rounds + 1,
           process, "the successor is wrong about the rounds that were completed");
    rank = descent.rank_of(process.rank());
  }
  insist(rank && seated_.try_emplace({next.id, *rank}, &process).second, process,
         "it has no rank of its own in the successor");
}

Referee::Company<Referee::Call> Referee::identify(const Process& process, const Rope& table) const {
  const std::string bytes = table.flatten();
  const ResultTable entries(bytes);
  const bool each = process.operation() == Operation::kEach;
  Company<Call> calls(size_of(process));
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
  const auto members = members_.find(&process);
  std::vector<bool> entered(size_of(process));
  for (const Call& call : calls_) {
    const Process& other = *call.process;
    if (call.round != process.completed() || !same_job(other, process)) continue;
    const Process* member = members == members_.end() ? nullptr : members->second[other.rank()];
    if (member == nullptr || member == &other) entered[other.rank()] = true;
  }
  insist(std::count(entered.begin(), entered.end(), false) == 0, process,
         "it passed a barrier that another rank had not entered");
}

template <class Who>
bool Referee::merge(Company<Who>& known, const Company<Who>& seen) {
  known.resize(seen.size());
  for (size_t rank = 0; rank < seen.size(); rank++) {
    if (seen[rank] == nullptr) continue;
    if (known[rank] != nullptr && known[rank] != seen[rank]) return false;
    known[rank] = seen[rank];
  }
  return true;
}

}  // namespace rdzv::sim
