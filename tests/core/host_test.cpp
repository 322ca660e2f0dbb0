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
    std::string bytes;
    for (const local::Request& request :
         std::vector<local::Request>{local::Hello{}, local::JoinMesh{member, 10 + rank}, call}) {
      bytes += local::encode(request).flatten();
    }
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

}  // namespace
}  // namespace rdzv::test
