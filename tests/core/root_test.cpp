#include "daemon/core/job/root/root_job_table.hpp"

#include <doctest/doctest.h>

#include "daemon/core/job/root/forming_table.hpp"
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
    REQUIRE(lineup);
  }
  // b has ranks 0 and 1, and c has rank 2.
  std::vector<Rank> ranks_of(const Node& host) const {
    return &host == &b ? std::vector<Rank>{0, 1} : std::vector<Rank>{2};
  }
  mesh::HostState state_of(const Node& host, mesh::Round rounds,
                           mesh::Activity activity = mesh::Activity::kIdle) const {
    mesh::HostState state{.job = lineup->roster.id,
                          .uid = kUser,
                          .host = &host == &b ? 0U : 1U,
                          .rounds = rounds,
                          .stays = true};
    for (const Rank rank : ranks_of(host)) state.ranks.push_back({rank, rounds, activity});
    return state;
  }
  void send(const Node& host, const auto& message) {
    jobs.handle(host.self.id, message);
    network.run_for(0s);
  }
  void arrive(const Node& host, mesh::Round round, Operation operation = Operation::kExchange,
              uint64_t bytes = 1) {
    mesh::Arrive message{lineup->roster.id, round, kUser, state_of(host, round).host};
    for (const Rank rank : ranks_of(host)) {
      mesh::Arrival& call = message.arrivals.emplace_back(mesh::Arrival{rank, operation, bytes});
      if (mesh::rides(call, 3)) call.part = {rank, Kind::kBytes, Bytes(std::string(bytes, 'x'))};
    }
    send(host, message);
  }
  void run_first_round() {
    form();
    for (const Node* host : {&b, &c}) arrive(*host, 0);
    REQUIRE(c.all<mesh::Result>().size() == 1);
  }
  void lose(const Node& host) {
    jobs.on_lost({host.self.id, PeerLoss::Kind::kGone, host.self.name() + " has been silent",
                  root.scheduler.now()});
    network.run_for(0s);
  }
  static std::optional<mesh::Ending> ending_at(const Node& host) {
    const auto states = host.all<mesh::RootState>();
    return states.empty() ? std::nullopt : states.back().ending;
  }
  static RankSet lost_hosts_at(const Node& host) {
    const auto states = host.all<mesh::RootState>();
    return states.empty() ? RankSet() : states.back().losses.host_lost;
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
  std::shared_ptr<const Lineup> lineup;
  Journal journal{root.scheduler, root.io, root.ledger, nullptr};
  Bans bans{root.scheduler, root.io, root.ledger, root.self, journal};
  RootJobTable jobs{parts, bans};
  FormingTable forming{parts, near_misses,
                       [this](const auto& formed) { jobs.start(lineup = formed); }};
};

bool has(const std::string& text, std::string_view part) { return text.find(part) != text.npos; }

TEST_CASE_FIXTURE(AtTheRoot, "a group forms when every rank is held, with hosts in rank order") {
  form();
  REQUIRE(lineup->roster.hosts.size() == 2);
  CHECK(lineup->roster.hosts[0].ranks == RankSet{0, 1});
  CHECK(lineup->host_name(2) == "c");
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
  REQUIRE(lineup);
  CHECK(lineup->host_name(2) == "c");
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
    CHECK(lineup);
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
  lose(c);
  claim(c, 2, 12);
  const Error error = c.all<mesh::Refuse>().at(0).error;
  CHECK(error.ranks == RankSet{2});
  CHECK(has(error.message, "c has been silent"));
}

TEST_CASE_FIXTURE(AtTheRoot, "a job that ends well costs one message a host, and leaves nothing") {
  run_first_round();
  const size_t heard = b.heard.size() + c.heard.size();
  for (const Node* host : {&b, &c}) {
    mesh::HostState last = state_of(*host, 1, mesh::Activity::kGone);
    last.stays = false;
    last.losses.left = ranks_of(*host);
    send(*host, last);
  }
  network.run_for(2s);
  CHECK(b.heard.size() + c.heard.size() == heard);
  CHECK(root.ledger.memory() == 0);
  CHECK_FALSE(records.latest(lineup->name)->failure);
}

TEST_CASE_FIXTURE(AtTheRoot, "the earliest round that fails decides, and all are told one cause") {
  run_first_round();
  mesh::HostState leaves = state_of(b, 3, mesh::Activity::kGone);
  leaves.losses.left = {0, 1};
  mesh::HostState dies = state_of(c, 2, mesh::Activity::kGone);
  dies.losses.died = {2};
  send(b, leaves);
  send(c, dies);
  leaves.ending = {2, {RDZV_PEER_FAILED, "rank 0 cancelled", {0}}};
  send(b, leaves);
  network.run_for(100ms);
  for (const Node* host : {&b, &c}) {
    const mesh::Ending ending = ending_at(*host).value_or(mesh::Ending());
    CHECK(ending.round == 2);
    CHECK(ending.error.ranks == RankSet{2});
  }
}

TEST_CASE_FIXTURE(AtTheRoot, "a rank that timed out and left at once is not blamed") {
  run_first_round();
  arrive(b, 1);
  mesh::HostState state = state_of(b, 1, mesh::Activity::kCalling);
  state.ranks[0] = {.rank = 0, .rounds = 1, .activity = mesh::Activity::kGone, .timed_out = true};
  state.losses.left = {0};
  send(b, state);
  send(c, state_of(c, 1));
  send(b, mesh::Ask{.name = lineup->name, .job = lineup->roster.id, .round = 1, .serial = 1});
  CHECK(b.all<mesh::Report>().at(0).diagnosis.missing == RankSet{2});
}

TEST_CASE_FIXTURE(AtTheRoot,
                  "a root that was cut off takes its verdicts back when a host returns") {
  run_first_round();
  mesh::HostState watching = state_of(c, 1);
  watching.watching = true;
  network.paused = &b;
  send(c, watching);
  network.run_for(15s);
  lose(b);
  network.run_for(25s);
  REQUIRE(lost_hosts_at(c) == RankSet{0, 1});
  SUBCASE("one that was out of reach") {
    lose(c);
    send(c, watching);
    CHECK(lost_hosts_at(c).empty());
  }
  SUBCASE("but not for one that has answered all along") {
    mesh::HostState leaving = state_of(c, 1);
    leaving.stays = false;
    send(c, leaving);
    send(c, watching);
    CHECK(lost_hosts_at(c) == RankSet{0, 1});
  }
}

TEST_CASE_FIXTURE(AtTheRoot, "a watch that outlives its rank does not undo the host's part") {
  form();
  for (const Node* host : {&b, &c}) arrive(*host, 0, Operation::kExchange, 1 << 20);
  REQUIRE(b.all<mesh::Go>().size() == 1);
  mesh::HostState done = state_of(c, 1, mesh::Activity::kGone);
  done.stays = false;
  send(c, done);
  mesh::HostState watching = state_of(c, 0);
  watching.ranks.clear();
  send(c, watching);
  watching.stays = false;
  send(c, watching);
  CHECK(b.all<mesh::Retry>().empty());
}

TEST_CASE("a quorum leaves out those who abstain, and the lowest of the rest breaks a tie") {
  Seats seats({1, "job", 5, {}, {}, {{{}, 0, {0, 1, 2, 3, 4}, {1, 2, 3, 4, 5}}}}, false);
  const auto suffice = [&](const RankSet& ranks) {
    return seats.is_quorum(
        [&](const Seats::Seat& seat) { return ranks.has(&seat - seats.seats().data()); });
  };
  CHECK(suffice({2, 3, 4}));
  CHECK_FALSE(suffice({0, 1}));
  seats.add({.left = {0}});  // and may have committed first
  CHECK_FALSE(suffice({1, 2}));
  seats.abstain({0});
  CHECK(suffice({1, 4}));
  CHECK_FALSE(suffice({2, 3}));
  CHECK_FALSE(suffice({0, 2, 3}));
  seats.abstain({1, 2, 3});
  CHECK(suffice({4}));
  seats.abstain({4});
  CHECK_FALSE(suffice({4}));
}

TEST_CASE_FIXTURE(AtTheRoot, "a host that has missed a small result gets it again") {
  run_first_round();
  for (const Node* host : {&b, &c}) arrive(*host, 1);
  lose(c);
  mesh::HostState last = state_of(b, 2, mesh::Activity::kGone);
  last.stays = false;
  last.losses.left = {0, 1};
  send(b, last);

  send(c, state_of(c, 1, mesh::Activity::kCalling));
  arrive(c, 1);
  const std::vector<mesh::Result> results = c.all<mesh::Result>();
  REQUIRE(results.size() == 3);
  CHECK(results[2].round == 1);
  CHECK(results[2].body == results[1].body);
  CHECK(ending_at(c).value_or(mesh::Ending()).round == 2);
}

TEST_CASE_FIXTURE(AtTheRoot,
                  "an outage drops the attempt, and fails the job only if one finished") {
  run_first_round();
  for (const Node* host : {&b, &c}) arrive(*host, 1, Operation::kEach);
  const mesh::AttemptId first = b.all<mesh::Go>().at(0).attempt;
  lose(c);
  CHECK(b.all<mesh::Retry>().at(0).attempt == first);
  send(c, state_of(c, 1, mesh::Activity::kCalling));
  arrive(c, 1, Operation::kEach);
  SUBCASE("none did") {
    arrive(b, 1, Operation::kEach);
    CHECK(b.all<mesh::Go>().at(1).attempt != first);
    CHECK(b.all<mesh::Go>().at(1).partners.size() == 1);
    CHECK_FALSE(ending_at(b));
  }
  SUBCASE("one did") {
    send(b, state_of(b, 2));
    const mesh::Ending ending = ending_at(c).value_or(mesh::Ending());
    CHECK(ending.round == 1);
    CHECK(has(ending.error.message, "c has been silent"));
  }
}

TEST_CASE_FIXTURE(AtTheRoot, "a report that crossed a result does not begin its round again") {
  run_first_round();
  for (const Node* host : {&b, &c}) arrive(*host, 1, Operation::kBarrier);
  for (const Node* host : {&b, &c}) send(*host, state_of(*host, 1, mesh::Activity::kCalling));
  CHECK(b.all<mesh::Result>().size() == 2);
  arrive(b, 2, Operation::kBarrier);
  send(b, mesh::Ask{.name = lineup->name, .job = lineup->roster.id, .round = 2, .serial = 1});
  CHECK(b.all<mesh::Report>().at(0).diagnosis.missing == RankSet{2});
}

}  // namespace
}  // namespace rdzv::test
