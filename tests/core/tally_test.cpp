#include "daemon/core/job/root/tally.hpp"

#include <doctest/doctest.h>

#include <random>
#include <set>

#include "daemon/core/report/findings.hpp"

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

TEST_CASE("a tally is small once its gaps have closed") {
  Tally tally(1000);
  for (Rank rank = 0; rank < 1000; rank += 2) tally.add({rank, {}, 8});
  CHECK_FALSE(tally.complete());
  for (Rank rank = 1; rank < 1000; rank += 2) tally.add({rank, {}, 8});
  CHECK((tally.complete() && tally.agrees()));
  CHECK(tally.result_bytes() == 8000);
  CHECK(tally.footprint() < 500);
}

TEST_CASE("a tally knows whether every rank's payload has come") {
  Tally tally(2);
  const mesh::Arrival large{1, Operation::kExchange, 5000};
  tally.add({0, Operation::kExchange, 2, "", Part{0, {}, Bytes("hi")}});
  tally.add(large);
  CHECK_FALSE(tally.has_every_payload());
  tally.remove(large);
  tally.add({1, Operation::kExchange, 2, "", Part{1, {}, Bytes("ho")}});
  CHECK(tally.has_every_payload());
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

TEST_CASE("all sets of a few missing ranks have different digests") {
  constexpr uint32_t kSets = 1 << 12;
  std::set<uint64_t> digests;
  for (uint32_t bits = 0; bits < kSets; bits++) {
    RankSet missing;
    for (Rank rank = 0; bits >> rank != 0; rank++) {
      if ((bits >> rank) % 2 == 1) missing.append(rank);
    }
    digests.insert(digest_of(missing));
  }
  CHECK(digests.size() == kSets);
}

}  // namespace
}  // namespace rdzv::test
