#include "client/verbs/compare.hpp"

#include "tests/verbs/samples.hpp"

namespace rdzv::verbs {
namespace {

using Ranks = std::vector<Rank>;

Error compare(const std::vector<Endpoint>& endpoints) {
  std::vector<const Endpoint*> by_rank;
  by_rank.reserve(endpoints.size());
  for (const Endpoint& endpoint : endpoints) by_rank.push_back(&endpoint);
  return compare_ranks(by_rank).value_or(Error(RDZV_OK, ""));
}

TEST_CASE("like endpoints pass, and LID 0 is fine on RoCE") {
  CHECK(compare({}).code == RDZV_OK);
  CHECK(compare({roce("10.0.0.1"), roce("10.9.0.2")}).code == RDZV_OK);
  CHECK(compare({infiniband(1), endpoint_from_json(R"({"num":5,"lid":2})")}).code == RDZV_OK);
  CHECK_FALSE(compare_pair(roce("fd00::1"), roce("fd00::2")));
}

TEST_CASE("the odd link layer is named, even if it is rank 0's") {
  const Error error = compare({roce("10.0.0.1"), infiniband(2), infiniband(3)});
  CHECK(error.code == RDZV_MISMATCH);
  CHECK(error.ranks.list() == Ranks{0});
  check_mentions(error.message,
                 "the link layer differs: rank 0 (eth mlx5_0:1 10.0.0.1) uses Ethernet, but ranks "
                 "1-2 (ib mlx5_0:1 LID 2, ...) use InfiniBand");
}

TEST_CASE("the odd RoCE version is named") {
  const Error error =
      compare({roce("10.0.0.1"), roce("10.0.0.2", RDZV_VERBS_ROCE_V1), roce("10.0.0.3")});
  CHECK(error.ranks.list() == Ranks{1});
  check_mentions(error.message,
                 "RoCE version differs: rank 1 (eth mlx5_0:1 10.0.0.2) uses RoCE v1");
}

TEST_CASE("the odd address family is named, and a tie goes to the lowest rank") {
  const Error error = compare({roce("10.0.0.1"), roce("fd00::2")});
  CHECK(error.ranks.list() == Ranks{1});
  check_mentions(error.message, "address family differs: rank 1 (eth mlx5_0:1 fd00::2) uses IPv6");
}

TEST_CASE("LID 0 on InfiniBand is refused even if all have it") {
  CHECK(compare({infiniband(0), infiniband(0), infiniband(3)}).ranks.list() == Ranks{0, 1});
  check_mentions(compare({infiniband(0), infiniband(0)}).message, "no subnet manager");
  check_mentions(compare_pair(infiniband(1), infiniband(0)).value_or(Error()).message,
                 "the remote endpoint (ib mlx5_0:1 LID 0) has LID 0 on InfiniBand");
}

TEST_CASE("a RoCE endpoint needs a GID, which an ibverbs-rs one lacks") {
  CHECK(compare({roce("fd00::1"), roce("::")}).ranks.list() == Ranks{1});
  const Endpoint theirs = endpoint_from_json(R"({"num":5,"lid":0})");
  check_mentions(compare_pair(roce("10.0.0.1"), theirs).value_or(Error()).message, "link layer");
}

TEST_CASE("a rank that is left out keeps the others' numbers") {
  const Endpoint v4 = roce("10.0.0.1");
  const Endpoint v6 = roce("fd00::1");
  CHECK(compare_ranks({nullptr, &v4, &v4, &v6}).value_or(Error()).ranks.list() == Ranks{3});
}

TEST_CASE("ranks in another partition are named, and so are members that are all limited") {
  std::vector<Endpoint> ports{infiniband(1), infiniband(2), infiniband(3), infiniband(4)};
  const auto with_keys = [&](std::vector<uint16_t> keys) {
    std::vector<const Endpoint*> by_rank;
    for (size_t rank = 0; rank < keys.size(); rank++) {
      ports[rank].pkey = keys[rank];
      by_rank.push_back(&ports[rank]);
    }
    return compare_ranks(by_rank).value_or(Error(RDZV_OK, ""));
  };
  const Error odd = with_keys({0x8002, 0x8001, 0x0001, 0xffff});
  CHECK(odd.ranks == RankSet{0, 3});
  check_mentions(odd.message, "the partition differs: rank 0 (ib mlx5_0:1 LID 1) uses key 0x8002");
  CHECK(compare_pair(ports[0], ports[1]));
  check_mentions(with_keys({0x7fff, 0x7fff}).message, "limited members cannot talk");
  CHECK(compare_pair(ports[0], ports[1]));
  CHECK(with_keys({0xffff, 0x7fff, 0x7fff, 0}).code == RDZV_OK);
  CHECK_FALSE(compare_pair(ports[0], ports[1]));
  CHECK_FALSE(compare_pair(ports[1], ports[3]));
}

}  // namespace
}  // namespace rdzv::verbs
