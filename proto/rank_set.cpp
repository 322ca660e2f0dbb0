#include "proto/rank_set.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

namespace rdzv {

RankSet::RankSet(std::vector<Rank> ranks) {
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  for (const Rank rank : ranks) append(rank);
}

void RankSet::append(Rank first, uint32_t count) {
  if (count == 0) return;
  if (!empty() && ranges_.back().first + ranges_.back().count == first) {
    ranges_.back().count += count;
  } else {
    ranges_.push_back({first, count});
  }
}

void RankSet::merge(const RankSet& other) {
  std::vector<Range> all;
  std::merge(ranges_.begin(), ranges_.end(), other.ranges_.begin(), other.ranges_.end(),
             std::back_inserter(all), [](auto& a, auto& b) { return a.first < b.first; });
  ranges_.clear();
  Rank end = 0;
  for (const auto [first, count] : all) {
    const Rank from = std::max(first, end);
    end = std::max(end, first + count);
    append(from, end - from);
  }
}

RankSet RankSet::without(const RankSet& other) const {
  RankSet rest;
  auto cut = other.ranges_.begin();
  for (const auto [first, count] : ranges_) {
    const Rank end = first + count;
    Rank from = first;
    for (; cut != other.ranges_.end() && cut->first < end; ++cut) {
      if (cut->first > from) rest.append(from, cut->first - from);
      from = std::max(from, cut->first + cut->count);
      if (from > end) break;
    }
    if (from < end) rest.append(from, end - from);
  }
  return rest;
}

bool RankSet::has(Rank rank) const {
  const auto after = std::partition_point(ranges_.begin(), ranges_.end(),
                                          [&](const Range& range) { return range.first <= rank; });
  return after != ranges_.begin() && rank - std::prev(after)->first < std::prev(after)->count;
}

uint32_t RankSet::count_below(Rank rank) const {
  uint32_t total = 0;
  for (const auto [first, count] : ranges_) {
    if (first < rank) total += std::min(count, rank - first);
  }
  return total;
}

bool RankSet::is_within(uint32_t size) const {
  uint64_t end = 0;
  for (const auto [first, count] : ranges_) {
    if (first < end || count == 0) return false;
    end = uint64_t{first} + count;
  }
  return end <= size;
}

uint64_t RankSet::count() const {
  uint64_t total = 0;
  for (const Range& range : ranges_) total += range.count;
  return total;
}

std::vector<Rank> RankSet::list() const {
  // A set that came off the wire could claim to be larger than any job.
  std::vector<Rank> ranks;
  for (const Range& range : ranges_) {
    for (Rank i = 0; i < range.count && ranks.size() < kLargestJob; i++)
      ranks.push_back(range.first + i);
  }
  return ranks;
}

std::string RankSet::numbers() const {
  constexpr size_t kMostRanges = 64;
  std::string text;
  for (size_t i = 0; i < ranges_.size(); i++) {
    if (i == kMostRanges) return text + ",...";
    const auto [first, count] = ranges_[i];
    text += fmt::format("{}{}", i == 0 ? "" : ",", first);
    if (count > 1) text += fmt::format("-{}", first + count - 1);
  }
  return text;
}

std::string RankSet::text() const { return (count() == 1 ? "rank " : "ranks ") + numbers(); }

}  // namespace rdzv
