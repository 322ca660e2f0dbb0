#include "daemon/core/group/group.hpp"

#include <doctest/doctest.h>

#include "daemon/core/group/forming_groups.hpp"
#include "tests/core/fixture.hpp"

namespace rdzv::test {
namespace {

// The root is a, and the test speaks for the hosts b and c.
struct AtTheRoot {
  AtTheRoot() {
    network.connect(b, root);
    network.connect(c, root);
  }

  void claim(const Node& host, Rank rank, Ticket ticket, Operation operation = Operation::kExchange,
             const std::string& job = "train", uint64_t elapsed_ms = 0) {
    const mesh::Claim one{{rank, operation}, 3, ticket, 100 + rank, false, elapsed_ms};
    forming.handle(host.self.id, mesh::Announce{{kUser, job}, {one}});
    network.run_for(0s);
  }
  void form() {
    claim(c, 2, 12);
    claim(b, 1, 11);
    claim(b, 0, 10);
    REQUIRE(group);
  }
  mesh::Diagnosis ask(Node& host) {
    network.run_for(200ms);
    forming.handle(host.self.id,
                   mesh::Ask{.name = {kUser, "train"}, .serial = 1, .at_deadline = true});
    network.run_for(0s);
    return host.all<mesh::Report>().back().diagnosis;
  }

  Network network{3};
  Node& root = network.nodes[0];
  Node& b = network.nodes[1];
  Node& c = network.nodes[2];
  History history{root.scheduler, root.self};
  NearMisses near_misses{root.scheduler};
  JobRecords records{history};
  RootParts parts{root.net, root.ledger, root.peers, records};
  std::optional<Group> group;
  FormingGroups forming{parts, near_misses, [this](const auto& view, const Tally& /*first*/) {
                          group.emplace(parts, view);
                        }};
};

bool has(const std::string& text, std::string_view part) { return text.find(part) != text.npos; }

TEST_CASE_FIXTURE(AtTheRoot, "a group forms when every rank is held, with hosts in rank order") {
  form();
  const View& view = group->view();
  REQUIRE(view.hosts.size() == 2);
  CHECK(view.hosts[0].ranks == RankSet{0, 1});
  CHECK(view.host_name(2) == "c");
  CHECK(forming.status(kUser).empty());
}

TEST_CASE_FIXTURE(AtTheRoot,
                  "a rank's second claimant is refused only if the first is vouched for") {
  claim(b, 0, 10);
  claim(c, 0, 20);
  network.run_for(200ms);
  REQUIRE(b.all<mesh::Challenge>().size() == 1);
  SUBCASE("it is alive") {
    forming.handle(b.self.id, mesh::Vouch{{kUser, "train"}, {0, 10}});
    network.run_for(0s);
    CHECK(c.all<mesh::Refuse>().at(0).error.code == RDZV_DUPLICATE_RANK);
  }
  SUBCASE("it has died") {
    forming.handle(b.self.id, mesh::Withdraw{{kUser, "train"}, {0, 10}, mesh::Departure::kDied});
    CHECK(ask(c).missing == RankSet{1, 2});
    CHECK(c.all<mesh::Refuse>().empty());
  }
}

TEST_CASE_FIXTURE(AtTheRoot, "a dead daemon's late announcement does not take back a rank") {
  claim(c, 2, 12, Operation::kExchange, "train", 500);
  claim(b, 2, 12, Operation::kExchange, "train", 100);
  claim(b, 1, 11);
  claim(b, 0, 10);
  REQUIRE(group);
  CHECK(group->view().host_name(2) == "c");
}

TEST_CASE_FIXTURE(AtTheRoot, "the odd one out is blamed even if it came first") {
  claim(c, 2, 12, Operation::kBarrier);
  claim(b, 0, 10);
  CHECK(b.all<mesh::Refuse>().empty());
  claim(b, 1, 11);
  REQUIRE(b.all<mesh::Refuse>().size() == 2);
  const Error error = c.all<mesh::Refuse>().at(0).error;
  CHECK(error.ranks == RankSet{2});
  CHECK(has(error.message,
            "call number 1, rank 2 (c) calls barrier, but ranks 0-1 (b) call exchange"));
}

TEST_CASE_FIXTURE(AtTheRoot, "a verdict reaches a latecomer, but not a new attempt") {
  claim(b, 0, 10);
  claim(b, 1, 11, Operation::kBarrier);
  network.run_for(2s);
  REQUIRE(b.all<mesh::Refuse>().size() == 2);
  claim(c, 2, 12);
  SUBCASE("nobody comes back") {
    network.run_for(2s);
    CHECK(c.all<mesh::Refuse>().at(0).error.code == RDZV_MISMATCH);
  }
  SUBCASE("another comes back") {
    claim(b, 0, 20);
    network.run_for(5s);
    claim(b, 1, 21);
    CHECK(group);
  }
}

TEST_CASE_FIXTURE(AtTheRoot, "only a similar name that holds a missing rank is a near miss") {
  claim(b, 0, 10);
  claim(c, 2, 12, Operation::kExchange, "trian");
  claim(c, 1, 13, Operation::kExchange, "other");
  claim(c, 0, 14, Operation::kExchange, "train2");
  CHECK(ask(b).text == R"(ranks 1-2 never arrived; but rank 2 is waiting on c as job "trian")");
}

TEST_CASE_FIXTURE(AtTheRoot, "a latecomer learns who holds its rank") {
  form();
  claim(c, 1, 99);
  const std::string text = ask(c).text;
  CHECK(has(text, "already started"));
  CHECK(has(text, "rank 1 is held by pid 101 on b"));
  CHECK_FALSE(has(text, "never arrived"));
}

TEST_CASE_FIXTURE(AtTheRoot, "a claim that was part of a job joins no other") {
  form();
  group->lose(1, 0, "c has been silent");
  group.reset();
  claim(c, 2, 12);
  const Error error = c.all<mesh::Refuse>().at(0).error;
  CHECK(error.ranks == RankSet{2});
  CHECK(has(error.message, "c has been silent"));
}

TEST_CASE_FIXTURE(AtTheRoot, "a job that ends well has not failed") {
  form();
  group->on_depart(0, {group->view().id, 3, 1, mesh::Departure::kLeft});
  network.run_for(0s);
  CHECK(group->state() == Group::State::kEnded);
  CHECK_FALSE(group->is_over(2));
  CHECK(c.all<mesh::End>().at(0).round == 3);
  group->on_done(0, 2);
  CHECK_FALSE(group->finished());
  group->on_done(1, 2);
  CHECK(group->finished());
  group.reset();
  network.run_for(1s);
  CHECK(root.ledger.memory() == 0);
}

TEST_CASE_FIXTURE(AtTheRoot, "the earliest round that fails decides, and all are told one cause") {
  form();
  const mesh::JobId id = group->view().id;
  group->on_depart(0, {id, 3, 1, mesh::Departure::kLeft});
  group->on_depart(1, {id, 2, 2, mesh::Departure::kDied});
  group->on_depart(0, {id, 2, 0, mesh::Departure::kCancelled});
  network.run_for(kLossesTogether);
  CHECK(group->state() == Group::State::kFailed);
  for (const Node* host : {&b, &c}) {
    REQUIRE(host->all<mesh::End>().size() == 2);
    CHECK(host->all<mesh::End>()[1].error.ranks == RankSet{2});
  }
}

}  // namespace
}  // namespace rdzv::test
