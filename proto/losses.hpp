// The members that a job has lost, by cause.
#pragma once

#include "proto/rank_set.hpp"

namespace rdzv {

struct Losses {
  RankSet died;
  RankSet left;
  RankSet host_lost;  // a root's verdict. These ranks may be alive, and cut off
  RankSet evicted;    // those of `left` that were made to

  bool empty() const { return died.empty() && left.empty() && host_lost.empty(); }
  bool is_within(uint32_t size) const {
    return died.is_within(size) && left.is_within(size) && host_lost.is_within(size) &&
           evicted.is_within(size) && evicted.without(left).empty();
  }
  size_t footprint() const {
    return died.footprint() + left.footprint() + host_lost.footprint() + evicted.footprint();
  }
  RankSet all() const;
  // Without the verdicts.
  Losses certain() const { return {died, left, {}, evicted}; }
  // A rank keeps the cause that it has here.
  void merge(const Losses& other);
  // "rank 1 died; ranks 4-5 were lost with their host"
  std::string text() const;

  bool operator==(const Losses&) const = default;
  static void fields(auto& self, auto& visit) {
    visit(self.died, self.left, self.host_lost, self.evicted);
  }
};

}  // namespace rdzv
