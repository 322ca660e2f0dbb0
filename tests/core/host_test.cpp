#include <doctest/doctest.h>

#include "proto/local.hpp"
#include "tests/core/fixture.hpp"

namespace rdzv::test {
namespace {

// b is a whole daemon. The test speaks for its two ranks, and for the daemon on a.
struct AtAHost {
  AtAHost() {
    host.core = std::make_unique<Core>(host.self, 1, Time(1000s));
    network.watch = [this](const std::map<Handle, std::string>& writes) {
      turn++;
      for (const auto& [handle, bytes] : writes) {
        if (handle == connection(0) || handle == connection(1)) read(bytes);
      }
    };
  }

  static Handle connection(Rank rank) { return 1001 + 2 * rank; }

  void arrive(Rank rank, uint32_t size, const Node& root) {
    const MeshRank member{.job = "train",
                          .rank = rank,
                          .size = size,
                          .root = {"10.0.0." + std::to_string(root.self.id)}};
    const local::Call call{.timeout_ms = 1000, .parts = {{rank, Kind::kBytes, Bytes("x")}}};
    connect(rank, {local::JoinMesh{member, 10 + rank}, call});
  }

  void connect(Rank rank, const std::vector<local::Request>& requests) {
    std::string bytes = local::encode(local::Hello{}).flatten();
    for (const local::Request& request : requests) bytes += local::encode(request).flatten();
    network.deliver(host, event::ClientAccepted{connection(rank), kUser, 100 + rank});
    network.deliver(host, event::Received{connection(rank)}, bytes);
  }

  void read(std::string_view bytes) {
    FrameReader frames;
    while (const std::optional<Bytes> body = frames.read(bytes, SIZE_MAX)) {
      if (auto reply = local::decode_reply(*body)) replies.emplace_back(turn, std::move(*reply));
    }
  }

  template <class Reply>
  std::vector<uint64_t> turns_of() const {
    std::vector<uint64_t> turns;
    for (const auto& [when, reply] : replies) {
      if (std::holds_alternative<Reply>(reply)) turns.push_back(when);
    }
    return turns;
  }

  Network network{2};
  Node& other = network.nodes[0];
  Node& host = network.nodes[1];
  uint64_t turn = 0;
  std::vector<std::pair<uint64_t, local::Reply>> replies;
};

// The writes of one turn may leave in any order, and the daemon may die between two.
TEST_CASE_FIXTURE(AtAHost, "every rank hears that it is committed a turn before any has a result") {
  for (const Rank rank : {0, 1}) arrive(rank, 2, host);
  network.run_for(100ms);
  const std::vector<uint64_t> committed = turns_of<local::Committed>();
  const std::vector<uint64_t> results = turns_of<local::Result>();
  REQUIRE(committed.size() == 2);
  REQUIRE(results.size() == 2);
  CHECK(committed.back() < results.front());
}

TEST_CASE_FIXTURE(AtAHost, "a call past its deadline gets no more time when its job starts") {
  arrive(1, 2, other);
  network.run_for(1200ms);
  REQUIRE(turns_of<local::Failure>().empty());
  other.peers.send(other.last_sender, kUser, mesh::Start{{kUser, "train"}, 5, 2, {{1, 11}}, 1, 2});
  network.run_for(100ms);
  CHECK(turns_of<local::Committed>().size() == 1);
  CHECK(turns_of<local::Failure>().size() == 1);
}

// Its vote may have helped a successor to a quorum, so no other may count on its absence.
TEST_CASE_FIXTURE(AtAHost, "a rank that goes after it has committed does not abstain") {
  const Roster roster{
      .id = 5,
      .job = "train",
      .size = 3,
      .root = other.daemon(),
      .hosts = {{host.daemon(), 0, {0, 1}, {100, 101}}, {other.daemon(), 0, {2}, {102}}}};
  Roster successor = roster;
  successor.id = 6;
  const local::Call commit{.operation = Operation::kShrink,
                           .timeout_ms = 10'000,
                           .commitment = {{successor.id, encode_roster(successor)}}};
  connect(0, {local::Rejoin{roster, 0, 1, true}, commit});
  connect(1, {local::Rejoin{roster, 1, 1, true}});
  network.run_for(500ms);
  SUBCASE("when it leaves") {
    for (const Rank rank : {0, 1}) {
      network.deliver(host, event::Received{connection(rank)},
                      local::encode(local::Leave{}).flatten());
    }
  }
  SUBCASE("when it dies") {
    for (const Rank rank : {0, 1}) network.deliver(host, event::Closed{connection(rank)});
  }
  network.run_for(500ms);
  const std::vector<mesh::HostState> reports = other.all<mesh::HostState>();
  REQUIRE(!reports.empty());
  CHECK(reports.back().ranks.at(0).committed == successor.id);
  CHECK(reports.back().losses.left.count() + reports.back().losses.died.count() == 2);
  CHECK(reports.back().abstained == RankSet{1});
}

}  // namespace
}  // namespace rdzv::test
