#include "proto/local.hpp"

#include <doctest/doctest.h>

#include "message_properties.hpp"

using namespace rdzv;

TEST_CASE("a local message of an unknown type is skipped") {
  CHECK_FALSE(local::decode_request(Bytes("\x1f?")));
  CHECK_FALSE(local::decode_reply(Bytes("\xff\1")));
}

TEST_CASE("any local message survives a round trip") {
  check_round_trips<local::Request>();
  check_round_trips<local::Reply>();
}

TEST_CASE("a damaged local message is refused or harmless") {
  check_damage<local::Request>();
  check_damage<local::Reply>();
}

TEST_CASE("errors have the exit statuses of the contract") {
  for (const auto& [code, status] : std::vector<std::pair<rdzv_code, int>>{
           {RDZV_OK, 0},
           {RDZV_IO, 1},
           {RDZV_INVALID_ARGUMENT, 2},
           {RDZV_INVALID_RANK, 2},
           {RDZV_BAD_JSON, 2},
           {RDZV_TIMEOUT, 3},
           {RDZV_NO_DAEMON, 4},
           {RDZV_PEER_FAILED, 5},
           {RDZV_MISMATCH, 5},
           {RDZV_DUPLICATE_RANK, 5},
           {RDZV_DENIED, 6},
           {RDZV_LIMIT, 6},
           {RDZV_TOO_LARGE, 6},
       }) {
    const int actual = exit_status(code);
    const int expected = status;
    CHECK(actual == expected);
  }
}

TEST_CASE("every code has a name of its own, and a later release's code is still an error") {
  std::set<std::string> names{code_name(RDZV_CODE_MAX)};
  for (int code = RDZV_OK; code <= RDZV_STORE_LOST; code++) {
    CHECK(names.insert(code_name(static_cast<rdzv_code>(code))).second);
  }
  CHECK(exit_status(RDZV_CODE_MAX) == 1);
}

TEST_CASE("ranks are shown as ranges") {
  CHECK(RankSet{3}.text() == "rank 3");
  CHECK(RankSet{7, 1, 0, 2, 1, 10, 9}.text() == "ranks 0-2,7,9-10");
  CHECK(RankSet{UINT32_MAX - 1, UINT32_MAX}.numbers() == "4294967294-4294967295");
  RankSet scattered;
  for (Rank rank = 0; rank < 1000; rank += 2) scattered.append(rank);
  CHECK(scattered.numbers().ends_with(",124,126,..."));
}

TEST_CASE("a set of ranks holds what a std::set would") {
  for (uint64_t seed = 0; seed < 300; seed++) {
    CAPTURE(seed);
    Arbitrary arbitrary(seed);
    std::vector<Rank> ranks(arbitrary.below(30));
    for (Rank& rank : ranks) rank = arbitrary.below(30);
    const std::set<Rank> expected(ranks.begin(), ranks.end());
    REQUIRE(RankSet(ranks).list() == std::vector<Rank>(expected.begin(), expected.end()));
    REQUIRE(RankSet(ranks).count() == expected.size());
  }
}

TEST_CASE("a million missing ranks cost a few bytes") {
  RankSet missing;
  missing.append(1, 1 << 20);
  CHECK(local::encode(local::Failure{{RDZV_TIMEOUT, "", missing}}).size() < 20);
}
