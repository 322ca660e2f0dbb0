#include "daemon/core/group/tally.hpp"

#include <doctest/doctest.h>

#include <random>
#include <set>

namespace rdzv::test {
namespace {

TEST_CASE("ranges hold what a std::set would") {
  std::mt19937 random(1);
  RankRanges ranges;
  std::set<Rank> model;
  for (int step = 0; step < 5000; step++) {
    const Rank rank = random() % 40;
    REQUIRE(ranges.has(rank) == model.contains(rank));
    if (model.erase(rank) != 0) {
      ranges.remove(rank);
    } else {
      ranges.add(rank, rank + 1);
      model.insert(rank);
    }
    const RankSet expected(std::vector<Rank>(model.begin(), model.end()));
    REQUIRE(ranges.to_set() == expected);
    REQUIRE(ranges.ranges().size() == expected.ranges().size());
  }
}

TEST_CASE("two tallies merge, and stay small") {
  Tally even(1000);
  Tally odd(1000);
  for (Rank rank = 0; rank < 1000; rank++) (rank % 2 == 0 ? even : odd).add({rank, {}, 8});
  CHECK_FALSE(even.complete());
  even.merge(odd);
  CHECK((even.complete() && even.agrees()));
  CHECK(even.result_bytes() == 8000);
  CHECK(even.footprint() < 500);
}

TEST_CASE("with no majority, nobody is singled out") {
  Tally tally(4);
  tally.add({0, Operation::kExchange, 0, "qp"});
  tally.add({1, Operation::kExchange, 0, "qp"});
  tally.add({2, Operation::kExchange, 0, "mr"});
  const auto host_of = [](Rank /*rank*/) { return "h"; };
  CHECK_FALSE(tally.decided());
  CHECK(tally.disagreement(1, host_of).ranks == RankSet{0, 1, 2});
  tally.add({3, Operation::kExchange, 0, "qp"});
  CHECK(tally.decided());
  CHECK(tally.disagreement(1, host_of).ranks == RankSet{2});
}

}  // namespace
}  // namespace rdzv::test
