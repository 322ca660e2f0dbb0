// The page has everything but the heat map as plain HTML, so it can be searched and needs no
// script. Names come from other hosts: each is escaped here, and the script only ever sets them as
// text.
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "client/cli/check/page.hpp"
#include "client/cli/check/report.hpp"
#include "client/verbs/fields.hpp"
#include "common/text.hpp"

namespace rdzv::check {
namespace {

using verbs::fields::array_of;

std::string escape(std::string_view text) {
  std::string safe;
  for (const char c : printable(text))
    safe += std::string_view("<>&\"'").find(c) == std::string_view::npos
                ? std::string(1, c)
                : fmt::format("&#{};", int{c});
  return safe;
}

// JSON that cannot end the script element around it.
std::string script_string(const std::string& text) {
  return fmt::to_string(fmt::join(split(json::string(text), '<'), "\\u003c"));
}

struct NaturalOrder {
  bool operator()(const std::string& a, const std::string& b) const {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  }
};

// The class of a port's square, and its sign for those who cannot tell the colours apart.
std::pair<const char*, const char*> look_of(const Port& port) {
  if (port.blamed) return {"blamed", "&#215;"};
  if (port.is_faulty()) return {"doubtful", "?"};
  if (port.verdict != Verdict::kOk) return {"untested", "&#8211;"};
  if (!port.warnings.empty()) return {"warned", "!"};
  return {"ok", ""};
}

std::string host_tiles(const Fabric& fabric) {
  std::map<std::string, std::multimap<std::string, const Port*, NaturalOrder>, NaturalOrder> hosts;
  for (const Port& port : fabric.ports) hosts[port.host].emplace(port.facts.name(), &port);
  std::string html;
  for (const auto& [host, ports] : hosts) {
    const bool faulty =
        std::ranges::any_of(ports, [](const auto& entry) { return entry.second->is_faulty(); });
    html += fmt::format(R"(<li{}><span>{}</span><div>)", faulty ? R"( class="faulty")" : "",
                        escape(host));
    for (const auto& [name, port] : ports) {
      const auto [style, sign] = look_of(*port);
      std::vector<std::string> facts{verdict_name(port->verdict),
                                     port->kbps == 0 ? "" : format_bandwidth(port->kbps),
                                     port->detail};
      facts.insert(facts.end(), port->warnings.begin(), port->warnings.end());
      std::erase(facts, "");
      html +=
          fmt::format(R"(<i class="{}" title="{}">{}</i>)", style,
                      escape(fmt::format("{}: {}", port->label(), fmt::join(facts, "; "))), sign);
    }
    html += "</div></li>\n";
  }
  return html;
}

std::string table(const std::vector<Report::Row>& rows) {
  std::string html = "<table>\n";
  for (const Report::Row& row : rows) {
    html += "<tr>";
    for (const std::string& cell : row)
      html += fmt::format("<{0}>{1}</{0}>", &row == rows.data() ? "th" : "td", escape(cell));
    html += "</tr>\n";
  }
  return html + "</table>\n";
}

std::string faulty_ports(const Fabric& fabric) {
  std::vector<Report::Row> rows{{"HOST", "PORT", "VERDICT", "BLAMED", "DETAIL"}};
  for (const bool blamed : {true, false}) {
    for (const Port& port : fabric.ports) {
      if (port.is_faulty() && port.blamed == blamed)
        rows.push_back({port.host, port.facts.name(), verdict_name(port.verdict),
                        blamed ? "yes" : "no", port.detail});
    }
  }
  return rows.size() == 1
             ? ""
             : R"(<h2>Faulty ports</h2><div class="scroll">)" + table(rows) + "</div>\n";
}

// A trial is [row, column, value] among its rail's ports. The value is in microseconds or Gb/s, or
// is -1 for a failure.
std::string map_data(const Fabric& fabric) {
  struct Map {
    std::vector<size_t> ports;
    std::array<std::vector<std::string>, 2> trials;  // by kind
  };
  std::vector<Map> maps(fabric.rails.size());
  std::vector<size_t> place(fabric.ports.size());
  for (size_t port = 0; port < fabric.ports.size(); port++) {
    if (fabric.ports[port].tester) maps[fabric.rail_of(port)].ports.push_back(port);
  }
  for (Map& map : maps) {
    std::ranges::stable_sort(map.ports, NaturalOrder(),
                             [&](size_t port) { return fabric.ports[port].label(); });
    for (size_t i = 0; i < map.ports.size(); i++) place[map.ports[i]] = i;
  }
  for (const Trial& trial : fabric.trials) {
    const Tester& a = fabric.testers[trial.testers[0]];
    const Tester& b = fabric.testers[trial.testers[1]];
    if (trial.retest || !a.port || !b.port) continue;
    const double value = trial.kind == Kind::kSpeed
                             ? static_cast<double>(trial.kbps()) / 1e6
                             : static_cast<double>(std::max(trial.found[0].round_trip_ns,
                                                            trial.found[1].round_trip_ns)) /
                                   1e3;
    maps[a.rail]
        .trials.at(static_cast<size_t>(trial.kind))
        .push_back(fmt::format("[{},{},{:.4g}]", place[*a.port], place[*b.port],
                               trial.passed() ? value : -1));
  }
  return array_of(maps, [&](const Map& map) {
    const Rail& rail = fabric.rails[&map - maps.data()];
    return json::object(
        {{"name", script_string(rail.name)},
         {"usual", fmt::to_string(static_cast<double>(rail.usual_kbps) / 1e6)},
         {"least", fmt::to_string(static_cast<double>(rail.least_kbps) / 1e6)},
         {"ports",
          array_of(map.ports,
                   [&](size_t port) { return script_string(fabric.ports[port].label()); })},
         {"faulty",
          array_of(map.ports,
                   [&](size_t port) { return fabric.ports[port].is_faulty() ? "1" : "0"; })},
         {"reach", json::array(map.trials[0])},
         {"speed", json::array(map.trials[1])}});
  });
}

}  // namespace

std::string Report::html(const std::string& job) const {
  const std::string failure = verdict(Length::kBrief);
  std::string findings;
  for (const Remark& remark : remarks())
    findings += fmt::format(R"(<li><b class="{0}">{0}</b> {1}</li>)"
                            "\n",
                            remark.level, escape(remark.text));
  for (const std::string& line : advice()) findings += fmt::format("<li>{}</li>\n", escape(line));
  return fmt::format(fmt::runtime(kPage), fmt::arg("style", kStyle), fmt::arg("script", kScript),
                     fmt::arg("job", escape(job)),
                     fmt::arg("time", fmt::format("{:%F %R} UTC", fmt::gmtime(std::time(nullptr)))),
                     fmt::arg("hosts", fabric_.host_count), fmt::arg("ports", fabric_.ports.size()),
                     fmt::arg("outcome", failure.empty() ? "Passed" : "Failed"),
                     fmt::arg("verdict", escape(failure)),
                     fmt::arg("totals", escape(fmt::to_string(fmt::join(totals(), " ")))),
                     fmt::arg("faulty", faulty_ports(fabric_)),
                     fmt::arg("findings", findings.empty() ? "<li>None.</li>" : findings),
                     fmt::arg("tiles", host_tiles(fabric_)), fmt::arg("rails", table(rail_table())),
                     fmt::arg("data", map_data(fabric_)));
}

}  // namespace rdzv::check
