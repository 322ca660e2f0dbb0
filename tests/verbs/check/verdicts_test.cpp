// Who is blamed on made-up fabrics.
#include <fmt/format.h>

#include <set>

#include "client/cli/check/report.hpp"
#include "client/cli/check/schedule.hpp"
#include "tests/verbs/check/made_up.hpp"
#include "tests/verbs/samples.hpp"

namespace rdzv::check {
namespace {

using verbs::check_mentions;
using Lines = std::set<std::string>;

const Plan kQuick{.bandwidth = true, .rounds = 1};

// Every port that is not ok. A "!" marks one that is blamed.
Lines verdicts(const Fabric& fabric) {
  Lines lines;
  for (const Port& port : fabric.ports) {
    if (port.verdict == Verdict::kOk && !port.blamed) continue;
    lines.insert(
        fmt::format("{} {}{}", port.label(), verdict_name(port.verdict), port.blamed ? "!" : ""));
  }
  return lines;
}

size_t count(const Fabric& fabric, Verdict verdict) {
  return std::ranges::count(fabric.ports, verdict, &Port::verdict);
}
size_t blamed(const Fabric& fabric) {
  return std::ranges::count(fabric.ports, true, &Port::blamed);
}

TEST_CASE("the rounds hold every pair once, and nobody twice in one") {
  for (size_t size = 0; size < 20; size++) {
    for (const size_t most : {size_t{1}, size_t{3}, SIZE_MAX}) {
      std::set<std::pair<size_t, size_t>> pairs;
      for (const Round& round : schedule(size, most)) {
        std::set<size_t> busy;
        for (const auto& pair : round) {
          REQUIRE((pair.first < pair.second && pair.second < size));
          REQUIRE((busy.insert(pair.first).second && busy.insert(pair.second).second));
          REQUIRE(pairs.insert(pair).second);
        }
        REQUIRE(round.size() == size / 2);
      }
      if (most == SIZE_MAX) CHECK(pairs.size() == size * (size - 1) / 2);
    }
  }
}

TEST_CASE("among 500 hosts each faulty port is blamed for its own fault, and no other port is" *
          doctest::test_suite("large")) {
  MadeUp cluster(500, 2);
  cluster.broken = {{{7, 1}, Fault::kSilent},
                    {{8, 1}, Fault::kLargeLost},
                    {{499, 0}, Fault::kDamaged},
                    {{30, 0}, Fault::kLocal}};
  cluster.speeds = {{{0, 0}, 0.85}, {{100, 1}, 0.5}, {{101, 1}, 0.95}};
  cluster.edit({100, 1}, [](PortFacts& port) { port.rate_mbps = 200'000; });
  cluster.edit({40, 0}, [](PortFacts& port) { port.address.link = RDZV_VERBS_ROCE_V1; });
  cluster.take_down({250, 1});
  cluster.remove_last_port(300);
  const Fabric fabric = cluster.run({.bandwidth = true, .rounds = 4});
  CHECK(verdicts(fabric) ==
        Lines{"n7 mlx5_1:1 unreachable!", "n8 mlx5_1:1 unreachable!", "n499 mlx5_0:1 corrupt!",
              "n30 mlx5_0:1 unusable!", "n0 mlx5_0:1 slow!", "n100 mlx5_1:1 slow!",
              "n40 mlx5_0:1 mismatch!", "n250 mlx5_1:1 down!", "n300 mlx5_1:1 absent!"});
  CHECK(cluster.most_streams == 1);

  const std::string text = Report(fabric).text();
  check_mentions(text,
                 "FAIL n8 mlx5_1:1 is unreachable: small packets arrive, and full ones do not");
  for (const char* advice : {"UDP port 4791", "smaller MTU", "the host's memory",
                             "replace the cable", "PCIe width", "lspci", "Check the cable"}) {
    check_mentions(text, advice);
  }
  check_mentions(text, "WARN the rate is 200 Gb/s on n100 mlx5_1:1, where others have 400 Gb/s");
  check_mentions(text, "The pairs are a sample");
  CHECK(text.find(" with rank ") == std::string::npos);
  CHECK(std::ranges::count(text, '\n') < 30);
}

TEST_CASE("one round of bandwidth is enough, whichever ports are slow, even most of them") {
  for (const unsigned percent : {1, 30, 55}) {
    MadeUp cluster(101, 1);
    cluster.random.seed(percent);
    Lines expected;
    for (unsigned host = 0; host < 101; host++) {
      if (host != 50 && cluster.random() % 100 >= percent) continue;  // n50 sits the round out
      cluster.speeds[{host, 0}] = 0.6;
      expected.insert(fmt::format("n{} mlx5_0:1 slow!", host));
    }
    const Fabric fabric = cluster.run(kQuick);
    CAPTURE(expected.size());
    CHECK(verdicts(fabric) == expected);
    CHECK(fabric.speed.value_or(Coverage()).tried == 50);
    CHECK(cluster.most_streams == 1);
  }
}

TEST_CASE("most ports may be dead, and the rest are still not blamed") {
  MadeUp cluster(100, 1);
  for (unsigned host = 0; host < 90; host++) cluster.broken[{host, 0}] = Fault::kUnresolved;
  const Fabric fabric = cluster.run();
  CHECK(count(fabric, Verdict::kUnreachable) == 90);
  CHECK(count(fabric, Verdict::kOk) == 10);
}

TEST_CASE("hosts behind a switch that lost its uplink are named, but not blamed" *
          doctest::test_suite("large")) {
  MadeUp cluster(4096, 1);
  cluster.path = [](Place a, Place b, const Trial&) {
    return (a.host / 32 == 3) == (b.host / 32 == 3);
  };
  const Fabric fabric = cluster.run();
  CHECK(count(fabric, Verdict::kCutOff) == 32);
  CHECK(verdicts(fabric).size() == 32);
  CHECK(blamed(fabric) == 0);
  check_mentions(Report(fabric).text(), "uplinks");
}

TEST_CASE("a whole rail that is dead or slow fails the check, and blames no host") {
  MadeUp cluster(20, 3);
  cluster.path = [](Place a, Place, const Trial&) {
    return a.port == 0 ? 1 : a.port == 1 ? 0.5 : 0;
  };
  const Fabric fabric = cluster.run(kQuick);
  CHECK(count(fabric, Verdict::kSuspect) == 40);
  CHECK(blamed(fabric) == 0);
  CHECK_FALSE(Report(fabric).verdict().empty());
}

TEST_CASE("one path that fails is listed as a pair, and a port that often fails is a suspect") {
  MadeUp cluster(30, 1);
  cluster.path = [](Place a, Place b, const Trial&) { return a.host * b.host != 13 * 17; };
  Fabric fabric = cluster.run();
  CHECK(verdicts(fabric).empty());
  CHECK(Report(fabric).verdict() == "1 of 435 pairs failed: 13<->17");
  cluster.path = [](Place a, Place b, const Trial&) {
    return (a.host != 5 && b.host != 5) || (a.host + b.host) % 3 != 0;
  };
  CHECK(verdicts(cluster.run()) == Lines{"n5 mlx5_0:1 suspect"});
}

TEST_CASE("congestion that goes away when fewer pairs run is nobody's fault") {
  MadeUp cluster(64, 1);
  cluster.path = [](Place a, Place b, const Trial& trial) {
    return trial.retest || (a.host * b.host) % 3 == 0 ? 1 : 0.4;
  };
  const Fabric fabric = cluster.run(kQuick);
  CHECK(verdicts(fabric).empty());
  CHECK(Report(fabric).verdict().empty());
  check_mentions(Report(fabric).text(), "WARN some pairs were slow");
}

TEST_CASE("a pair that fails only under load fails the check") {
  MadeUp cluster(8, 1);
  cluster.path = [](Place a, Place b, const Trial& trial) {
    return trial.kind == Kind::kReach || a.host * b.host != 5 * 7;
  };
  const Fabric fabric = cluster.run({.bandwidth = true});
  CHECK(verdicts(fabric).empty());
  CHECK(Report(fabric).verdict() == "5<->7 failed under load");
  check_mentions(Report(fabric).text(), "flow control");
}

TEST_CASE("retests do not count while everything is slow") {
  MadeUp cluster(8, 1);
  cluster.speeds[{3, 0}] = 0.5;
  cluster.path = [](Place, Place, const Trial& trial) { return trial.retest ? 0.3 : 1; };
  const Fabric fabric = cluster.run(kQuick);
  CHECK(count(fabric, Verdict::kSuspect) == 2);
  CHECK(blamed(fabric) == 0);
}

TEST_CASE("two hosts can tell which end is at fault only if their rails are linked") {
  for (const bool linked : {true, false}) {
    const Lines both{"n0 mlx5_1:1 suspect", "n1 mlx5_1:1 suspect"};
    MadeUp cluster(2, 2, 1, linked);
    cluster.speeds[{1, 1}] = 0.5;
    CHECK(verdicts(cluster.run(kQuick)) == (linked ? Lines{"n1 mlx5_1:1 slow!"} : both));
    cluster.broken[{1, 1}] = Fault::kSilent;
    CHECK(verdicts(cluster.run()) == (linked ? Lines{"n1 mlx5_1:1 unreachable!"} : both));
    cluster.take_down({1, 1});
    Lines down{"n1 mlx5_1:1 down!"};
    if (!linked) down.insert("n0 mlx5_1:1 untested");
    CHECK(verdicts(cluster.run()) == down);
  }
}

TEST_CASE("a port that is down on every host has no cable, unless it was asked for") {
  MadeUp cluster(5, 2);
  for (unsigned host = 0; host < 5; host++) cluster.take_down({host, 1});
  const Fabric fabric = cluster.run();
  CHECK(Report(fabric).verdict().empty());
  check_mentions(Report(fabric).text(),
                 "NOTE n0 mlx5_1:1, n1 mlx5_1:1, n2 mlx5_1:1, n3 mlx5_1:1 and 1 more are down");
  cluster.edit({2, 1}, [](PortFacts& port) { port.required = true; });
  CHECK(Report(cluster.run()).verdict() == "n2 mlx5_1:1 is down");
}

TEST_CASE("a host whose devices are named otherwise is tested on the right rails") {
  MadeUp cluster(6, 2);
  const auto rename = [&](Place place, const char* name) {
    cluster.edit(place, [&](PortFacts& port) { verbs::set_names(port.address, "", name); });
  };
  rename({2, 0}, "mlx5_1");
  rename({2, 1}, "mlx5_0");
  rename({4, 0}, "rocep1s0");
  rename({4, 1}, "rocep2s0");
  const Fabric fabric = cluster.run();
  CHECK(verdicts(fabric).empty());
  CHECK(fabric.reach.tried == 2 * 15);

  cluster.broken[{2, 0}] = Fault::kUnresolved;
  cluster.take_down({4, 1});
  CHECK(verdicts(cluster.run()) == Lines{"n2 mlx5_1:1 unreachable!", "n4 rocep2s0:1 down!"});
}

TEST_CASE("no two hosts need have a name in common") {
  for (const bool linked : {false, true}) {
    MadeUp cluster(5, 3, 1, linked);
    for (auto& [rank, inventory] : cluster.inventories) {
      for (unsigned port = 0; port < 3; port++)
        verbs::set_names(inventory.ports[port].address, "", fmt::format("ib{}_{}", rank, port));
    }
    CHECK(cluster.run().rails.size() == 3);
    CHECK(verdicts(cluster.run()).empty());
    cluster.broken[{0, 1}] = Fault::kSilent;
    CHECK(verdicts(cluster.run()) == Lines{"n0 ib0_1:1 unreachable!"});
  }
}

TEST_CASE("ports that are cabled to the wrong rail are blamed, and told where they lead") {
  MadeUp cluster(5, 3);
  cluster.edit({3, 1}, [](PortFacts& port) { port.fabric = 3; });
  CHECK(verdicts(cluster.run()) == Lines{"n3 mlx5_1:1 unreachable!"});
  cluster.edit({3, 2}, [](PortFacts& port) { port.fabric = 2; });
  const Fabric swapped = cluster.run();
  CHECK(verdicts(swapped) == Lines{"n3 mlx5_1:1 unreachable!", "n3 mlx5_2:1 unreachable!"});
  check_mentions(Report(swapped).text(), "it reaches rail mlx5_2:1, so check its cable");
}

TEST_CASE("a missing adapter is found although the next one has taken its name") {
  MadeUp cluster(5, 3);
  std::vector<PortFacts>& ports = cluster.inventories[2].ports;
  ports.erase(ports.begin() + 1);
  verbs::set_names(ports[1].address, "", "mlx5_1");
  const Fabric fabric = cluster.run();
  CHECK(verdicts(fabric) == Lines{"n2 absent!"});
  check_mentions(Report(fabric).text(), "most hosts have a port on rail mlx5_1:1");
}

TEST_CASE("two hosts that each have another port down are both blamed") {
  MadeUp cluster(2, 3, 1, true);
  cluster.take_down({0, 1});
  cluster.take_down({1, 2});
  CHECK(verdicts(cluster.run()) == Lines{"n0 mlx5_1:1 down!", "n1 mlx5_2:1 down!"});
}

TEST_CASE("ports that stay within their host are private only if they are seen to work") {
  MadeUp cluster(3, 3);
  const auto set = [&](uint32_t rate, bool reach_each_other) {
    for (unsigned host = 0; host < 3; host++) {
      for (const unsigned slot : {1, 2}) {
        cluster.edit({host, slot}, [&](PortFacts& port) {
          port.rate_mbps = rate;
          port.fabric = 10 * (host + 1) + (reach_each_other ? 0 : slot);
        });
      }
    }
    return cluster.run();
  };
  const Fabric healthy = set(100'000, true);
  CHECK(Report(healthy).verdict().empty());
  check_mentions(Report(healthy).text(), "and 2 more are not tested: private to the host");
  CHECK(count(set(100'000, false), Verdict::kSuspect) == 6);
  CHECK(count(set(400'000, true), Verdict::kSuspect) == 6);
}

TEST_CASE("a dead port is blamed although a job goes around it") {
  MadeUp cluster(4, 2, 2, true);
  cluster.broken[{2, 1}] = Fault::kSilent;
  cluster.inventories[5].chosen = 0;
  Fabric fabric = cluster.run({}, false);
  CHECK(verdicts(fabric) == Lines{"n2 mlx5_1:1 unreachable!"});
  file_counters(fabric, {{1, {{1, {{"local_ack_timeout_err", 7}}}}}});
  CHECK(Report(fabric).text().find("WARN") == std::string::npos);
  CHECK(Report(fabric).verdict() == "n2 mlx5_1:1 is unreachable");
}

TEST_CASE("sound rails that a job passes over are not tested") {
  MadeUp cluster(4, 2, 2);
  CHECK(Report(cluster.run({}, false)).verdict().empty());
  CHECK(cluster.sets == 1);
}

TEST_CASE("where ranks have no rail in common, the port that is missing from the best is blamed") {
  MadeUp cluster(4, 2);
  cluster.broken = {{{2, 1}, Fault::kSilent}, {{3, 0}, Fault::kSilent}};
  for (auto& entry : cluster.inventories) entry.second.chosen = 1;
  cluster.inventories[2].chosen.reset();
  cluster.inventories[0].refusal = "no port of rank 2 reaches the others";
  const Fabric fabric = cluster.run({}, false);
  CHECK(Report(fabric).verdict() ==
        "3 of 6 pairs failed: n2 mlx5_1:1, n3 mlx5_0:1 are unreachable");
}

TEST_CASE("a job that would be refused fails the check, even if every pair passes") {
  MadeUp cluster(2, 1);
  cluster.inventories[0].refusal = "datagrams get no answer";
  CHECK(Report(cluster.run({}, false)).verdict() ==
        "connect_all would fail: datagrams get no answer");
}

TEST_CASE("ranks that reach each other within a host do not clear its port") {
  MadeUp cluster(4, 1, 8);
  cluster.broken[{2, 0}] = Fault::kSilent;
  CHECK(verdicts(cluster.run({}, false)) == Lines{"n2 mlx5_0:1 unreachable!"});
}

TEST_CASE("4,096 ranks stay within the bounds, and the fault is still found" *
          doctest::test_suite("large")) {
  for (const bool all_devices : {false, true}) {
    MadeUp cluster(512, 8, 8, true);
    cluster.broken[{77, 5}] = Fault::kSilent;
    const Fabric fabric = cluster.run(kQuick, all_devices);
    CHECK(verdicts(fabric) == Lines{"n77 mlx5_5:1 unreachable!"});
    CHECK(fabric.reach.tried <= kMostPairs);
    CHECK(fabric.reach.tried < fabric.reach.possible);
    CHECK(cluster.most_tasks <= 64);
    CHECK(cluster.most_bytes < 8 << 20);  // half of what a rank may give in one call
    CHECK(cluster.sets < 16);
  }
}

}  // namespace
}  // namespace rdzv::check
