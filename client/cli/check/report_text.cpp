#include <fmt/format.h>

#include <algorithm>

#include "client/cli/check/report.hpp"

namespace rdzv::check {
namespace {

constexpr size_t kLargestMatrix = 16;
constexpr size_t kLongestTable = 64;

std::string rate_text(uint32_t mbps) { return mbps == 0 ? "-" : verbs::format_rate(mbps); }

}  // namespace

// In a large job, the ranks that share a port share a line. In a larger one, so does a rail.
std::vector<Report::Row> Report::port_table() const {
  if (!any_port()) return {};
  std::vector<Row> rows{{"RANK", "HOST", "DEVICE", "LINK", "LID", "GID", "INDEX", "MTU"}};
  if (fabric_.speed) rows[0].insert(rows[0].end(), {"RATE", "BANDWIDTH"});
  std::map<Row, std::vector<Rank>> sharing;
  for (const Tester& tester : fabric_.testers) {
    Row row{"", tester.host, "unusable"};
    if (tester.port && tester.problem.empty()) {
      const Port& port = fabric_.ports[*tester.port];
      const Endpoint& address = port.facts.address;
      row.back() = port.facts.name();
      row.insert(row.end(),
                 {verbs::link_name(address.link),
                  address.link == RDZV_VERBS_INFINIBAND ? std::to_string(address.lid) : "-",
                  verbs::gid_of(address).host(), std::to_string(address.gid_index),
                  std::to_string(address.mtu)});
      if (fabric_.speed)
        row.insert(row.end(), {rate_text(port.facts.rate_mbps),
                               port.kbps == 0 ? "-" : format_bandwidth(port.kbps)});
    }
    if (fabric_.testers.size() <= kLargestMatrix) row[0] = std::to_string(tester.rank);
    std::vector<Rank>& together = sharing[row];
    if (together.empty()) rows.push_back(row);
    together.push_back(tester.rank);
  }
  if (rows.size() > kLongestTable + 1) return rail_table();
  for (size_t i = 1; i < rows.size(); i++) rows[i][0] = RankSet(sharing[rows[i]]).numbers();
  return rows;
}

std::vector<Report::Row> Report::rail_table() const {
  std::vector<std::vector<const Port*>> by_rail(fabric_.rails.size());
  for (size_t port = 0; port < fabric_.ports.size(); port++) {
    if (fabric_.ports[port].tester) by_rail[fabric_.rail_of(port)].push_back(&fabric_.ports[port]);
  }
  std::vector<Row> rows{{"RAIL", "PORTS", "OK", "LINK", "RATE", "MTU", "FIRMWARE"}};
  for (size_t rail = 0; rail < by_rail.size(); rail++) {
    std::vector<Row> kinds;
    for (const Port* port : by_rail[rail]) {
      const PortFacts& facts = port->facts;
      kinds.push_back({verbs::link_name(facts.address.link), rate_text(facts.rate_mbps),
                       std::to_string(facts.address.mtu), facts.firmware});
    }
    const std::string& title = fabric_.rails[rail].name;
    Row& row = rows.emplace_back(
        Row{title.empty() ? "-" : title, std::to_string(by_rail[rail].size()),
            std::to_string(std::ranges::count(by_rail[rail], Verdict::kOk, &Port::verdict))});
    for (const std::string& cell : most_common(kinds)) row.push_back(cell);
  }
  return rows;
}

std::string Report::matrix(size_t rail) const {
  const std::vector<size_t>& testers = fabric_.rails[rail].testers;
  std::vector<Row> rows(testers.size() + 1, Row(testers.size() + 1, "-"));
  std::map<size_t, size_t> place;
  for (size_t i = 1; i <= testers.size(); i++) {
    place[testers[i - 1]] = i;
    rows[0][i] = rows[i][0] = std::to_string(fabric_.testers[testers[i - 1]].rank);
  }
  rows[0][0].clear();
  for (const Trial* trial : pairs_) {
    for (size_t end = 0; end < 2 && place.contains(trial->testers[0]); end++) {
      const uint64_t time = trial->found[end].round_trip_ns;
      rows[place[trial->testers[end]]][place[trial->testers[1 - end]]] = !trial->passed() ? "FAIL"
                                                                         : time == 0
                                                                             ? "ok"
                                                                             : microseconds(time);
    }
  }
  size_t width = 0;
  for (const Row& row : rows) {
    for (const std::string& cell : row) width = std::max(width, cell.size());
  }
  const std::string& title = fabric_.rails[rail].name;
  std::string text =
      fmt::format("Round trip of an RDMA read{} in microseconds, from row to column:\n",
                  title.empty() ? "" : " on rail " + title);
  for (const Row& row : rows) {
    text += fmt::format("{:>{}}", row[0], rows.back()[0].size());
    for (size_t i = 1; i < row.size(); i++) text += fmt::format("  {:>{}}", row[i], width);
    text += '\n';
  }
  return text;
}

std::string Report::round_trip_summary() const {
  std::vector<std::tuple<uint64_t, Rank, Rank>> times;
  for (const Trial* trial : pairs_) {
    for (size_t end = 0; end < 2; end++) {
      const uint64_t time = trial->found[end].round_trip_ns;
      if (time != 0)
        times.emplace_back(time, fabric_.testers[trial->testers[end]].rank,
                           fabric_.testers[trial->testers[1 - end]].rank);
    }
  }
  if (times.empty()) return "No round trip was measured.\n";
  std::ranges::sort(times);
  const auto& [slowest, from, to] = times.back();
  return fmt::format(
      "Round trip of an RDMA read in microseconds: least {}, median {}, most {} (rank {} to {}).\n",
      microseconds(std::get<0>(times.front())), microseconds(std::get<0>(times[times.size() / 2])),
      microseconds(slowest), from, to);
}

std::string Report::bandwidth_summary() const {
  std::vector<std::vector<uint64_t>> by_rail(fabric_.rails.size());
  for (size_t port = 0; port < fabric_.ports.size(); port++) {
    if (fabric_.ports[port].kbps > 0)
      by_rail[fabric_.rail_of(port)].push_back(fabric_.ports[port].kbps);
  }
  std::string text;
  for (size_t index = 0; index < by_rail.size(); index++) {
    std::vector<uint64_t>& rates = by_rail[index];
    if (rates.empty()) continue;
    const Rail& rail = fabric_.rails[index];
    std::ranges::sort(rates);
    text += fmt::format(
        "Bandwidth of the ports{}: least {}, median {}, most {}{}.\n",
        rail.name.empty() ? "" : " on rail " + rail.name, format_bandwidth(rates.front()),
        format_bandwidth(rates[rates.size() / 2]), format_bandwidth(rates.back()),
        rail.least_kbps == 0 ? "" : "; slow is under " + format_bandwidth(rail.least_kbps));
  }
  return text.empty() ? "No bandwidth was measured.\n" : text;
}

std::string Report::text() const {
  if (!any_port()) return "";
  std::string text = "\n";
  if (fabric_.testers.size() > kLargestMatrix) {
    text += round_trip_summary() + "\n";
  } else {
    for (size_t rail = 0; rail < fabric_.rails.size(); rail++) text += matrix(rail) + "\n";
  }
  if (fabric_.speed) text += bandwidth_summary() + "\n";
  for (const Remark& remark : remarks()) text += fmt::format("{} {}\n", remark.level, remark.text);
  for (const std::string& line : advice()) text += line + "\n";
  for (const std::string& line : totals()) text += line + "\n";
  return text;
}

}  // namespace rdzv::check
