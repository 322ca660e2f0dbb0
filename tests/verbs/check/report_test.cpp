#include "client/cli/check/report.hpp"

#include "client/cli/check/counters.hpp"
#include "tests/verbs/check/made_up.hpp"
#include "tests/verbs/samples.hpp"

namespace rdzv::check {
namespace {

using verbs::check_mentions;

TEST_CASE("verdicts keep the words that scripts read in the JSON") {
  std::string words;
  for (int each = 0; each <= static_cast<int>(Verdict::kSuspect); each++) {
    words.append(verdict_name(static_cast<Verdict>(each))).push_back(' ');
  }
  CHECK(words ==
        "ok untested down absent unusable mismatch unreachable corrupt slow cut_off suspect ");
}

TEST_CASE("a small job gets a matrix, and a pair is described by its earliest failure") {
  Fabric fabric = MadeUp(3, 1).run({}, false);
  for (Trial& trial : fabric.trials) {
    for (size_t end = 0; end < 2; end++)
      trial.found[end].round_trip_ns = 1000 + 100 * trial.testers[end];
  }
  fabric.trials.at(1).found = {Finding{Step::kWrite, Fault::kSilent, "no answer"},
                               Finding{Step::kConnect, Fault::kUnresolved, "no route"}};
  const Report report(fabric);
  CHECK(report.port_table().at(3) ==
        Report::Row{"2", "n2", "mlx5_0:1", "RoCE v2", "-", "10.0.0.2", "0", "4096"});
  check_mentions(
      report.json(true),
      R"("ports":[{"rank":0,"host":"n0","device":"mlx5_0","port":1,"link_layer":"ethernet",)");
  check_mentions(report.json(true),
                 R"({"ranks":[0,2],"ok":false,"seen_by":2,"step":"connect","detail":"no route")");
  CHECK(report.text() == R"(
Round trip of an RDMA read in microseconds, from row to column:
      0     1     2
0     -   1.0  FAIL
1   1.1     -   1.1
2  FAIL   1.2     -

FAIL rank 2 (n2) with rank 0 (n0): connect: no route
)" + advice_for(Fault::kUnresolved, {}) +
                             "\n2 of 3 pairs passed a send, an RDMA write and an RDMA read.\n");
  CHECK(report.verdict() == "1 of 3 pairs failed: 0<->2");
}

TEST_CASE("a large job gets a summary, a bounded list and every pair in its JSON") {
  MadeUp cluster(25, 1, 8);
  cluster.path = [](Place a, Place b, const Trial&) { return a.host * b.host != 13 * 17; };
  const Fabric fabric = cluster.run({}, false);
  const Report report(fabric);
  CHECK(report.port_table().size() == 26);
  CHECK(report.port_table().back().at(0) == "192-199");
  check_mentions(report.text(), "in microseconds: least 2.4, median");
  check_mentions(report.text(), "and 24 more pairs");
  const std::string all = report.json(true);
  CHECK(json::parse(all).find("pairs")->children.size() == 200 * 199 / 2);
  check_mentions(all, R"("sampled":false)");
}

TEST_CASE("a pair that one end did not try does not pass") {
  Fabric fabric = MadeUp(2, 1).run({}, false);
  fabric.trials.at(0).found[1] = {};
  CHECK(Report(fabric).verdict() == "1 of 1 pair failed: 0<->1");
}

TEST_CASE("ports that were left out or are down are mentioned, and fail nothing") {
  MadeUp cluster(2, 2);
  cluster.take_down({1, 1});
  const Fabric fabric = cluster.run({}, false);
  const Report report(fabric);
  CHECK(report.json(false) == R"({"ok":true,"passed":1,"failed":0})");
  check_mentions(report.text(), "NOTE n0 mlx5_1:1 is not tested: no rank used it. --all-devices");
  check_mentions(report.text(), "NOTE n1 mlx5_1:1 is down");
}

TEST_CASE("an MTU or firmware that differs is a warning, and so is a fabric far below its rate") {
  MadeUp cluster(5, 1);
  cluster.edit({1, 0}, [](PortFacts& port) { port.address.mtu = 1024; });
  cluster.edit({2, 0}, [](PortFacts& port) { port.firmware = "28.35"; });
  cluster.edit({3, 0}, [](PortFacts& port) { port.firmware = "20.1", port.model = "ConnectX-6"; });
  cluster.path = [](Place, Place, const Trial&) { return 0.25; };
  const Fabric fabric = cluster.run({.bandwidth = true});
  CHECK(Report(fabric).verdict().empty());
  REQUIRE(fabric.notes.size() == 3);
  CHECK(fabric.notes[0] == "the MTU is 1024 on n1 mlx5_0:1, where others have 4096");
  CHECK(fabric.notes[1] == "the firmware is 28.35 on n2 mlx5_0:1, where others have 28.39.1002");
  check_mentions(fabric.notes[2], "of their 400 Gb/s");
}

TEST_CASE("counters that rose are reported, but not the retries of a faulty port's partners") {
  CHECK(rise_between({{"a", 1}, {"b", 5}, {"c", 2}}, {{"a", 4}, {"b", 0}, {"c", 2}}) ==
        Counters{{"a", 3}});
  MadeUp cluster(3, 1);
  cluster.broken[{2, 0}] = Fault::kSilent;
  Fabric fabric = cluster.run();
  const RisenCounters risen = decode_counters(
      encode(RisenCounters{{0, {{"symbol_error", 9}, {"local_ack_timeout_err", 7}}}}));
  file_counters(fabric, {{0, risen}, {2, risen}});
  const std::string text = Report(fabric).text();
  check_mentions(text,
                 "WARN the counter symbol_error rose on n0 mlx5_0:1 by 9, n2 mlx5_0:1 by 9\n");
  check_mentions(text, "WARN the counter local_ack_timeout_err rose on n2 mlx5_0:1 by 7\n");
}

TEST_CASE("a job's name with control bytes stays text in the page") {
  const Fabric fabric = MadeUp(2, 1).run();
  const std::string page = Report(fabric).html("a\x1b[2J\xff<b>");
  check_mentions(page, R"(Job a\x1b[2J\xff&#60;b&#62; )");
  CHECK(page.find_first_of("\x1b\xff") == std::string::npos);
}

}  // namespace
}  // namespace rdzv::check
