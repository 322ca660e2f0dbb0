#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

namespace rdzv {

using Rank = uint32_t;

// No daemon can be configured for more ranks in a job.
constexpr uint32_t kLargestJob = 1 << 24;

// A set of ranks, held as ranges, so that a million missing ranks cost a few bytes.
class RankSet {
 public:
  struct Range {
    Rank first = 0;
    uint32_t count = 0;
    bool operator==(const Range&) const = default;
    static void fields(auto& self, auto& visit) { visit(self.first, self.count); }
  };

  RankSet() = default;
  RankSet(std::vector<Rank> ranks);  // in any order
  RankSet(std::initializer_list<Rank> ranks) : RankSet(std::vector<Rank>(ranks)) {}

  // Adds ranks above all that are in the set.
  void append(Rank first, uint32_t count = 1);
  // Adds any ranks.
  void merge(const RankSet& other);
  RankSet without(const RankSet& other) const;

  bool has(Rank rank) const;
  uint32_t count_below(Rank rank) const;
  // Whether its ranges ascend, and are all in a job of that size. One off the wire may not.
  bool is_within(uint32_t size) const;
  size_t footprint() const { return ranges_.capacity() * sizeof(Range); }
  bool empty() const { return ranges_.empty(); }
  uint64_t count() const;
  const std::vector<Range>& ranges() const { return ranges_; }
  std::vector<Rank> list() const;
  // "0-2,7", with "..." after 64 ranges.
  std::string numbers() const;
  // "rank 3" or "ranks 0-2,7".
  std::string text() const;

  bool operator==(const RankSet&) const = default;
  static void fields(auto& self, auto& visit) { visit(self.ranges_); }

 private:
  std::vector<Range> ranges_;
};

}  // namespace rdzv
