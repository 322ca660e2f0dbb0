#include "daemon/core/job/root/tally.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/text.hpp"
#include "daemon/core/report/wording.hpp"

namespace rdzv {
namespace {

constexpr size_t kMostCallsTold = 4;
constexpr size_t kMostRanksLookedUp = 64;

uint64_t shared_bytes(const mesh::Arrival& arrival) {
  // Capped far above any limit, so that a sum cannot overflow.
  return is_exchange(arrival.operation) ? std::min<uint64_t>(arrival.bytes, 1ULL << 38) : 0;
}

std::vector<std::string> hosts_of(const RankRanges& ranks,
                                  const std::function<std::string(Rank)>& host_of) {
  std::vector<std::string> hosts;
  if (ranks.count() > kMostRanksLookedUp) return hosts;
  for (const Rank rank : ranks.to_set().list()) {
    std::string host = host_of(rank);
    if (std::find(hosts.begin(), hosts.end(), host) == hosts.end())
      hosts.push_back(std::move(host));
  }
  return hosts;
}

}  // namespace

void RankRanges::add(Rank first, Rank end) {
  count_ += end - first;
  if (const auto after = ranges_.extract(end)) end = after.mapped();
  const auto next = ranges_.lower_bound(first);
  if (next != ranges_.begin() && std::prev(next)->second == first) {
    std::prev(next)->second = end;
  } else {
    ranges_.emplace_hint(next, first, end);
  }
}

void RankRanges::remove(Rank rank) {
  const auto around = std::prev(ranges_.upper_bound(rank));
  if (around->second > rank + 1) ranges_.emplace(rank + 1, around->second);
  around->second = rank;
  if (around->first == rank) ranges_.erase(around);
  count_--;
}

bool RankRanges::has(Rank rank) const {
  const auto next = ranges_.upper_bound(rank);
  return next != ranges_.begin() && std::prev(next)->second > rank;
}

RankSet RankRanges::to_set() const {
  RankSet set;
  for (const auto& [first, end] : ranges_) set.append(first, end - first);
  return set;
}

void Tally::add(const mesh::Arrival& arrival) {
  arrived_.add(arrival.rank, arrival.rank + 1);
  ranks_of({arrival.operation, arrival.step}).add(arrival.rank, arrival.rank + 1);
  result_bytes_ += shared_bytes(arrival);
  payloads_ += arrival.part ? 1 : 0;
}

void Tally::remove(const mesh::Arrival& arrival) {
  const auto call = calls_.find({arrival.operation, arrival.step});
  arrived_.remove(arrival.rank);
  call->second.remove(arrival.rank);
  result_bytes_ -= shared_bytes(arrival);
  payloads_ -= arrival.part ? 1 : 0;
  if (call->second.count() != 0) return;
  step_bytes_ -= arrival.step.size();
  calls_.erase(call);
}

RankRanges& Tally::ranks_of(const Calls::key_type& call) {
  const auto [entry, added] = calls_.try_emplace(call);
  if (added) step_bytes_ += call.second.size();
  return entry->second;
}

uint64_t Tally::footprint() const {
  const uint64_t ranges = arrived_.ranges().size();
  return 48 * (ranges + (agrees() ? ranges : arrived_.count())) + 160 * calls_.size() + step_bytes_;
}

Tally::Calls::const_iterator Tally::majority() const {
  // With more kinds of call than that, no kind has over half of the job.
  if (2 * uint64_t{arrived_.count() - calls_.size() + 1} <= size_) return calls_.end();
  return std::find_if(calls_.begin(), calls_.end(),
                      [&](const auto& call) { return 2 * uint64_t{call.second.count()} > size_; });
}

Error Tally::disagreement(mesh::Round round,
                          const std::function<std::string(Rank)>& host_of) const {
  const bool steps = step_bytes_ != 0;
  const auto describe = [&](const Calls::value_type& call) {
    const auto& [operation, step] = call.first;
    const RankRanges& ranks = call.second;
    const std::string at = step.empty() ? " with no step" : " at step " + quote(step);
    return fmt::format("{} {} {}{}", ranks_on(ranks.to_set(), hosts_of(ranks, host_of)),
                       ranks.count() == 1 ? "calls" : "call", operation_name(operation),
                       steps ? at : "");
  };
  const auto most = majority();
  RankRanges odd;
  std::vector<std::string> clauses;
  for (auto call = calls_.begin(); call != calls_.end(); ++call) {
    if (call == most) continue;
    for (const auto& [first, end] : call->second.ranges()) odd.add(first, end);
    if (clauses.size() < kMostCallsTold) clauses.push_back(describe(*call));
  }
  if (most != calls_.end()) clauses.push_back(describe(*most));
  return {
      RDZV_MISMATCH,
      fmt::format("in the job's call number {}, {}, but {}. Every rank must make the same calls "
                  "in the same order",
                  round + 1, fmt::join(clauses.begin(), clauses.end() - 1, ", "), clauses.back()),
      odd.to_set()};
}

}  // namespace rdzv
