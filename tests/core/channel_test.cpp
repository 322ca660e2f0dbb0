#include <doctest/doctest.h>

#include <algorithm>

#include "tests/core/fixture.hpp"

namespace rdzv::test {
namespace {

struct TwoNodes {
  TwoNodes() { network.connect(a, b); }

  void send_bulk(Uid uid, mesh::JobId job, size_t bytes) {
    a.peers.send_data(
        b.daemon(),
        {.job = job, .uid = uid, .attempt = job, .bytes = Rope(std::string(bytes, 'x'))});
  }

  Network network{2};
  Node& a = network.nodes[0];
  Node& b = network.nodes[1];
};

TEST_CASE_FIXTURE(TwoNodes, "messages arrive once and in order while links break") {
  const Peers::Pin pin = b.peers.pin(a.self.id);  // or it would forget the channel with the link
  for (mesh::JobId job = 1; job <= 20; job++) {
    a.peers.send(b.self.id, kUser, mesh::WantRoster{job});
    if (job % 3 == 0) network.run_for(0s);
    if (job % 2 == 0) network.break_links();
  }
  network.run_for(1s);
  const std::vector<mesh::WantRoster> heard = b.all<mesh::WantRoster>();
  REQUIRE(heard.size() == 20);
  for (size_t i = 0; i < heard.size(); i++) CHECK(heard[i].job == i + 1);
  CHECK(a.losses.empty());
}

TEST_CASE_FIXTURE(TwoNodes, "a message is charged until it is acknowledged") {
  network.paused = &b;
  send_bulk(kUser, 7, 60'000);
  network.run_for(300ms);
  CHECK(a.ledger.memory() >= 60'000);
  network.paused = nullptr;
  network.run_for(1s);
  CHECK(a.ledger.memory() == 0);
  CHECK(a.delivered == std::vector<mesh::JobId>{7});
}

TEST_CASE_FIXTURE(TwoNodes, "users share a link before their jobs do") {
  for (mesh::JobId job = 1; job <= 200; job++) send_bulk(kUser, job, 64 << 10);
  send_bulk(kUser + 1, 999, 8);
  network.run_for(2s);
  const std::vector<mesh::Data> heard = b.all<mesh::Data>();
  const auto small = std::find_if(heard.begin(), heard.end(), [](auto& d) { return d.job == 999; });
  CHECK(heard.size() == 201);
  CHECK(small - heard.begin() <= Outbox::kWindow / (64 << 10) + 1);
}

TEST_CASE_FIXTURE(TwoNodes, "a silent peer is lost after peer-timeout, if it is needed") {
  const Peers::Pin pin = a.peers.pin(b.self.id);
  network.paused = &b;
  network.run_for(9s);
  CHECK(a.losses.empty());
  CHECK(a.peers.problem(b.self.id).find("silent") != std::string::npos);
  network.run_for(2s);
  REQUIRE(a.losses.size() == 1);
  CHECK(a.losses[0].kind == PeerLoss::Kind::kGone);
}

TEST_CASE_FIXTURE(TwoNodes, "a held link stays, and is all but silent") {
  const Peers::Pin hold = a.peers.hold(b.self.id);
  const Peers::Pin held = b.peers.hold(a.self.id);
  const uint64_t before = a.peers.status().at(0).messages_sent;
  network.run_for(11min);
  const LinkStatus link = a.peers.status().at(0);
  CHECK(link.up);
  CHECK(link.messages_sent - before <= 10);
  CHECK(a.losses.empty());
}

TEST_CASE_FIXTURE(TwoNodes, "a held peer that falls silent is lost in the end") {
  const Peers::Pin hold = a.peers.hold(b.self.id);
  network.paused = &b;
  network.run_for(1min);
  CHECK(a.losses.empty());
  SUBCASE("after idle-timeout") { network.run_for(4min); }
  SUBCASE("or peer-timeout after a short pin") {
    a.peers.pin(b.self.id).reset();
    network.run_for(11s);
  }
  CHECK(a.losses.size() == 1);
}

TEST_CASE_FIXTURE(TwoNodes, "a daemon's own pause is not a peer's silence") {
  const Peers::Pin pin = a.peers.pin(b.self.id);
  network.paused = &a;
  network.run_for(30s);
  network.paused = nullptr;
  network.run_for(5s);
  CHECK(a.losses.empty());
}

TEST_CASE_FIXTURE(TwoNodes,
                  "a path that drops large packets is named, and a dead job's data goes") {
  network.largest_frame = 1500;
  send_bulk(kUser, 7, 3000);
  network.run_for(2s);
  CHECK(a.peers.problem(b.self.id).find("MTU") != std::string::npos);
  a.peers.cancel_data(b.self.id, kUser, 7);
  send_bulk(kUser, 8, 10);
  network.run_for(300ms);
  REQUIRE(b.all<mesh::Data>().size() == 1);
  CHECK(b.all<mesh::Data>()[0].job == 8);
  CHECK(a.peers.problem(b.self.id).empty());
}

TEST_CASE_FIXTURE(TwoNodes, "a message that cannot be decoded loses its sender") {
  network.meddle = [](std::string& frame) {
    if (const size_t at = frame.find("\x06poison"); at != std::string::npos) frame[at] = 0x7f;
  };
  a.peers.send(b.self.id, kUser, mesh::Undelivered{5, kUser, 1, 0, "poison"});
  a.peers.send(b.self.id, kUser, mesh::WantRoster{6});
  network.run_for(1s);
  CHECK(b.heard.empty());
  CHECK(b.losses.at(0).reason.find("sent nonsense") != std::string::npos);
}

}  // namespace
}  // namespace rdzv::test
