#include <fmt/format.h>

#include "client/cli/check/report.hpp"
#include "client/verbs/fields.hpp"
#include "proto/error.hpp"

namespace rdzv::check {
namespace {

using namespace verbs::fields;
using std::to_string;

std::string gigabits(uint64_t kbps) {
  return kbps == 0 ? "null" : fmt::to_string(static_cast<double>(kbps) / 1e6);
}

std::string strings(const std::vector<std::string>& texts) {
  return array_of(texts, [](const std::string& text) { return json::string(text); });
}

std::string tester_json(const Fabric& fabric, const Tester& tester) {
  Members members{{"rank", to_string(tester.rank)}, {"host", json::string(tester.host)}};
  if (!tester.port || !tester.problem.empty()) {
    members.emplace_back("detail", json::string(tester.problem));
    return json::object(members);
  }
  const Endpoint& port = fabric.ports[*tester.port].facts.address;
  members.insert(members.end(), {{"device", json::string(port.device)},
                                 {"port", to_string(port.port)},
                                 {"link_layer", json::string(verbs::kLinks.at(port.link).layer)},
                                 {"lid", to_string(port.lid)},
                                 {"gid", json::string(verbs::gid_of(port).host())},
                                 {"gid_type", json::string(verbs::kLinks.at(port.link).gid_type)},
                                 {"gid_index", to_string(port.gid_index)},
                                 {"mtu", to_string(port.mtu)}});
  if (fabric.all_devices)
    members.emplace_back("rail", json::string(fabric.rails[tester.rail].name));
  return json::object(members);
}

std::string verdict_json(const Port& port) {
  const PortFacts& facts = port.facts;
  Members members{{"host", json::string(port.host)},
                  {"device", json::string(facts.address.device)},
                  {"port", to_string(facts.address.port)},
                  {"verdict", json::string(verdict_name(port.verdict))},
                  {"blamed", boolean(port.blamed)}};
  const auto add = [&](const char* key, const std::string& value) {
    if (!value.empty()) members.emplace_back(key, json::string(value));
  };
  add("detail", port.detail);
  add("advice", port.advice);
  add("state", facts.state);
  add("firmware", facts.firmware);
  if (facts.problem.empty()) {
    add("gid", verbs::gid_of(facts.address).host());
    members.emplace_back("mtu", to_string(facts.address.mtu));
    if (facts.rate_mbps != 0)
      members.emplace_back("rate_gbps", gigabits(uint64_t{facts.rate_mbps} * 1000));
  }
  if (port.kbps != 0) members.emplace_back("bandwidth_gbps", gigabits(port.kbps));
  Members counters;
  for (const auto& [name, rise] : port.risen) counters.emplace_back(name, to_string(rise));
  members.emplace_back("counters", json::object(counters));
  members.emplace_back("warnings", strings(port.warnings));
  return json::object(members);
}

std::string trial_json(const Fabric& fabric, const Trial& trial) {
  const auto both = [&](auto write) { return fmt::format("[{},{}]", write(0), write(1)); };
  const auto tester = [&](size_t end) -> const Tester& {
    return fabric.testers[trial.testers[end]];
  };
  Members members{{"ranks", both([&](size_t end) { return tester(end).rank; })},
                  {"ok", boolean(trial.passed())}};
  if (!trial.passed()) {
    members.insert(members.end(), {{"seen_by", to_string(tester(trial.witness()).rank)},
                                   {"step", json::string(step_name(trial.finding().step))},
                                   {"detail", json::string(cause_of(trial))}});
  } else if (trial.kind == Kind::kSpeed) {
    members.emplace_back("gbps", both([&](size_t end) { return gigabits(trial.found[end].kbps); }));
  } else {
    members.emplace_back("round_trip_us", both([&](size_t end) {
                           return trial.found[end].round_trip_ns == 0
                                      ? "null"
                                      : microseconds(trial.found[end].round_trip_ns);
                         }));
  }
  members.emplace_back("ports", both([&](size_t end) { return trial.testers[end]; }));
  return json::object(members);
}

}  // namespace

std::string Report::json(bool details) const {
  const std::string message = verdict();
  Members members{{"ok", boolean(message.empty())},
                  {"passed", to_string(pairs_.size() - failed_)},
                  {"failed", to_string(failed_)}};
  if (!message.empty()) {
    members.emplace_back(
        "error", json::string(code_name(fabric_.missing.empty() ? RDZV_VERBS : RDZV_TIMEOUT)));
    members.emplace_back("message", json::string(message));
  }
  if (!fabric_.missing.empty())
    members.emplace_back("missing", json::numbers(fabric_.missing.list()));
  if (!details) return json::object(members);

  const auto trials = [&](auto wanted) {
    std::vector<std::string> items;
    for (const Trial& trial : fabric_.trials) {
      if (wanted(trial)) items.push_back(trial_json(fabric_, trial));
    }
    return json::array(items);
  };
  members.emplace_back("ports", array_of(fabric_.testers, [&](const Tester& tester) {
                         return tester_json(fabric_, tester);
                       }));
  members.emplace_back("pairs", trials([](const Trial& trial) {
                         return trial.kind == Kind::kReach && !trial.retest;
                       }));
  members.emplace_back("sampled", boolean(fabric_.reach.tried < fabric_.reach.possible));
  if (fabric_.speed) {
    members.emplace_back("bandwidth", trials([](const Trial& trial) {
                           return trial.kind == Kind::kSpeed && !trial.retest;
                         }));
    members.emplace_back("bandwidth_sampled",
                         boolean(fabric_.speed->tried < fabric_.speed->possible));
  }
  members.emplace_back("retests", trials([](const Trial& trial) { return trial.retest; }));
  members.emplace_back("verdicts", array_of(fabric_.ports, verdict_json));
  members.emplace_back("warnings", strings(fabric_.notes));
  return json::object(members);
}

}  // namespace rdzv::check
