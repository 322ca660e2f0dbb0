#include "client/verbs/assignment.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "client/verbs/greeting.hpp"
#include "tests/verbs/samples.hpp"

namespace rdzv::verbs {
namespace {

// Hosts with four ports each, whose networks `network` names. Ranks are numbered host by host.
template <class Network>
std::vector<Applicant> cluster(unsigned hosts, unsigned ranks_each, Network network) {
  std::vector<Applicant> ranks(size_t{hosts} * ranks_each);
  for (Rank rank = 0; rank < ranks.size(); rank++) {
    const unsigned host = rank / ranks_each;
    ranks[rank].host = fmt::format("n{}", host);
    for (unsigned port = 0; port < 4; port++) {
      Endpoint endpoint = roce(fmt::format("10.{}.{}.{}", port, host / 250, host % 250).c_str());
      set_names(endpoint, ranks[rank].host, fmt::format("mlx5_{}", port));
      ranks[rank].candidates.push_back({endpoint, network(host, port), 400'000});
    }
  }
  return ranks;
}

std::string flat(unsigned, unsigned) { return "10.0.0.0/8"; }
std::string by_rail(unsigned, unsigned port) { return fmt::format("10.{}.0.0/16", port); }
std::string point_to_point(unsigned host, unsigned port) {
  return fmt::format("{}.{}", host, port);
}

// A word for each rank, with a digit for each rail.
std::string assigned(const std::vector<Applicant>& ranks, size_t rails = 1) {
  std::vector<std::string> words;
  for (const auto& ports : assign_ports(ranks, rails))
    words.push_back(fmt::to_string(fmt::join(ports, "")));
  return fmt::to_string(fmt::join(words, " "));
}

TEST_CASE("on one network a host's ranks spread over its ports") {
  CHECK(assigned(cluster(2, 5, flat)) == "0 1 2 3 0 0 1 2 3 0");
  CHECK(assigned(cluster(2, 2, flat), 2) == "02 13 02 13");
}

TEST_CASE("a rank takes a port near its CPUs, and never a slower one to be alone on it") {
  std::vector<Applicant> ranks = cluster(1, 4, flat);
  for (Rank rank = 0; rank < 4; rank++) {
    for (size_t port = 0; port < 4; port++)
      ranks[rank].candidates[port].near = (port >= 2) == (rank < 2);
  }
  CHECK(assigned(ranks) == "2 3 0 1");
  for (Applicant& rank : ranks) rank.candidates[0].rate_mbps = 100'000;
  CHECK(assigned(ranks) == "2 3 1 1");
}

TEST_CASE("ranks that are all to connect keep to one of several separate rails") {
  CHECK(assigned(cluster(2, 2, by_rail)) == "0 0 0 0");
  CHECK(assigned(cluster(2, 2, by_rail), 3) == "012 012 012 012");
}

TEST_CASE("groups that are not to connect spread over separate rails") {
  for (const auto network : {by_rail, point_to_point}) {
    std::vector<Applicant> ranks = cluster(3, 3, network);
    for (Rank rank = 0; rank < 9; rank++) ranks[rank].peers = {{(rank + 3) % 9}};
    CHECK(assigned(ranks) == "0 1 2 0 1 2 0 1 2");
    ranks[4].peers.reset();
    CHECK(assigned(ranks) == "0 0 0 0 0 0 0 0 0");
  }
}

TEST_CASE("a rail that one host lacks is avoided, and rails match by network before name") {
  std::vector<Applicant> ranks = cluster(2, 1, by_rail);
  ranks[1].candidates.erase(ranks[1].candidates.begin());
  CHECK(assigned(ranks, 2) == "12 01");
  ranks = cluster(
      2, 1, [](unsigned host, unsigned port) { return by_rail(0, host == 0 ? port : 3 - port); });
  CHECK(assigned(ranks, 2) == "01 32");
}

TEST_CASE("a list goes by the launcher's local rank, or else by the order on the host") {
  std::vector<Applicant> ranks = cluster(2, 3, by_rail);
  for (Applicant& rank : ranks) rank.listed = true;
  std::swap(ranks[1], ranks[4]);
  CHECK(assigned(ranks) == "0 0 1 1 2 2");
  CHECK(assigned(ranks, 2) == "01 01 23 23 01 01");
  ranks[0].local_rank = 7;
  CHECK(assigned(ranks) == "3 0 1 1 2 2");
}

TEST_CASE("the others follow a rank that has no choice, as one of release 1.0") {
  std::vector<Applicant> ranks = cluster(2, 2, flat);
  const std::string greeting =
      R"({"all":true,"port":)" + to_json(ranks[0].candidates[2].port) + "}";
  ranks[0] = parse_greeting(json::parse(greeting)).applicant;
  CHECK(assigned(ranks) == "0 2 2 2");
}

TEST_CASE("InfiniBand fabrics that look alike are told apart by a LID that two ports have") {
  std::vector<Applicant> ranks = cluster(2, 2, flat);
  const auto number = [&](uint16_t step) {
    for (Rank rank = 0; rank < 4; rank++) {
      for (size_t port = 0; port < 4; port++)
        ranks[rank].candidates[port].port.lid = 1 + rank / 2 + step * port;
    }
  };
  number(2);
  CHECK(assigned(ranks) == "0 1 0 1");
  number(0);
  CHECK(assigned(ranks) == "0 0 0 0");
}

TEST_CASE("4,096 ranks load every port of every host alike") {
  std::vector<size_t> loads(4);
  for (const auto& ports : assign_ports(cluster(512, 8, flat), 1)) loads.at(ports.at(0))++;
  CHECK(loads == std::vector<size_t>(4, 1024));
}

TEST_CASE("a greeting reads back the same, and ranks of another shape are named") {
  Greeting greeting{cluster(1, 1, flat)[0], {2, 3, true}, false};
  greeting.applicant.local_rank = 5;
  greeting.applicant.peers = {1, 2};
  greeting.applicant.candidates[0] = {.usable = false};
  greeting.applicant.candidates[1].near = false;
  const std::string text = json::object(to_members(greeting));
  CHECK(json::object(to_members(parse_greeting(json::parse(text)))) == text);

  CHECK_FALSE(compare_shapes({greeting, greeting}));
  const Error error =
      compare_shapes({{.first_release = true}, greeting, greeting}).value_or(Error());
  CHECK(error.ranks == RankSet{0});
  check_mentions(error.message,
                 "with release 1.0) has rails 1, queue_pairs 1 and no prove, but rank 1");
}

}  // namespace
}  // namespace rdzv::verbs
