#include "client/cli/check/survey.hpp"

#include <algorithm>
#include <set>

#include "client/cli/check/layout.hpp"

namespace rdzv::check {
namespace {

template <class Value, class Format>
void compare(Fabric& fabric, const std::vector<size_t>& ports, const char* what, Value value,
             Format format) {
  using T = std::decay_t<decltype(value(fabric.ports[0].facts))>;
  std::vector<T> values;
  for (const size_t port : ports) {
    if (value(fabric.ports[port].facts) != T{}) values.push_back(value(fabric.ports[port].facts));
  }
  const T usual = most_common(values);
  std::map<T, std::vector<std::string>> odd;
  for (const size_t index : ports) {
    Port& port = fabric.ports[index];
    const T own = value(port.facts);
    if (own == usual || own == T{}) continue;
    port.warnings.push_back(
        fmt::format("its {} is {}, where others have {}", what, format(own), format(usual)));
    odd[own].push_back(port.label());
  }
  for (const auto& [own, labels] : odd) {
    fabric.notes.push_back(fmt::format("the {} is {} on {}, where others have {}", what,
                                       format(own), some_of(labels), format(usual)));
  }
}

// A mistyped option or a dead switch must not make a script drain the whole cluster.
void spare_all_if_none_works(Fabric& fabric) {
  const auto works = [](const Port& port) { return port.tester && !port.is_faulty(); };
  if (fabric.host_count == 1 || std::ranges::any_of(fabric.ports, works)) return;
  for (Port& port : fabric.ports) port.blamed = false;
}

// A job goes around a port that reaches nobody, which must not hide the fault. So if a rank did not
// get the port that it would have liked, that one is tested on its own rail.
void test_ports_passed_over(Fabric& fabric, const std::map<Rank, Inventory>& inventories,
                            const Runner& run) {
  std::map<std::string, Port*> untested;  // by label
  for (Port& port : fabric.ports) {
    if (!port.tester && port.facts.problem.empty()) untested[port.label()] = &port;
  }
  std::map<std::string, Port*> passed_over;
  for (const auto& [rank, inventory] : inventories) {
    if (!inventory.first_choice) continue;
    const Port liked{inventory.host, inventory.ports.at(*inventory.first_choice)};
    passed_over.insert(untested.extract(liked.label()));
  }
  if (passed_over.empty()) return;
  Fabric whole = lay_out(inventories, true);
  // Where rails do not reach each other, a job passes over sound ports too.
  const auto is_doubtful = [&](const Port& port) {
    return port.astray && passed_over.contains(port.label());
  };
  if (std::ranges::none_of(whole.ports, is_doubtful)) return;
  survey_reach(whole, run);
  fabric.tried_others = !std::ranges::all_of(whole.trials, &Trial::passed);
  std::vector<std::string> unconfirmed;
  for (const Port& tested : whole.ports) {
    if (!is_doubtful(tested) || !tested.is_faulty()) continue;
    if (!tested.blamed) {
      unconfirmed.push_back(tested.label());
      continue;
    }
    Port& port = *passed_over.at(tested.label());
    port.verdict = tested.verdict;
    port.blamed = true;
    port.detail = tested.detail + "; a job passes it over";
    port.advice = tested.advice;
  }
  if (unconfirmed.empty()) return;
  fabric.notes.push_back(
      fmt::format("a job passes over ports that do not reach the other hosts: {}. --all-devices "
                  "says more",
                  some_of(unconfirmed)));
}

}  // namespace

void compare_ports(Fabric& fabric) {
  std::vector<std::vector<size_t>> by_rail(fabric.rails.size());
  std::map<std::string, std::vector<size_t>> by_model;
  for (size_t port = 0; port < fabric.ports.size(); port++) {
    if (!fabric.ports[port].tester) continue;
    by_rail[fabric.rail_of(port)].push_back(port);
    by_model[fabric.ports[port].facts.model].push_back(port);
  }
  for (const std::vector<size_t>& ports : by_rail) {
    compare(
        fabric, ports, "rate", [](const PortFacts& port) { return port.rate_mbps; },
        verbs::format_rate);
    compare(
        fabric, ports, "MTU", [](const PortFacts& port) { return port.address.mtu; },
        std::identity());
  }
  for (const auto& entry : by_model) {
    compare(
        fabric, entry.second, "firmware", [](const PortFacts& port) { return port.firmware; },
        std::identity());
  }
}

Fabric survey(const std::map<Rank, Inventory>& inventories, const Plan& plan, const Runner& run) {
  Fabric fabric = lay_out(inventories, plan.all_devices);
  compare_ports(fabric);
  survey_reach(fabric, run);
  if (!plan.all_devices) test_ports_passed_over(fabric, inventories, run);
  if (plan.bandwidth) survey_speed(fabric, plan, run);
  spare_all_if_none_works(fabric);
  return fabric;
}

std::string advice_for(Fault fault, const PortFacts& port) {
  const rdzv_verbs_link link = port.address.link;
  switch (fault) {
    case Fault::kUnresolved:
      return "Where an address does not resolve: check the interface's address, routes and VLAN, "
             "and "
             "that it is cabled to the right switch";
    case Fault::kLargeLost:
      return "Where small packets arrive and full ones do not: a switch on the way has a smaller "
             "MTU "
             "than the ports. Raise it, or confirm this with a smaller --mtu";
    case Fault::kDamaged:
      return "Where data arrives wrong: the link has checksums, so suspect the adapter, its "
             "firmware or the host's memory";
    case Fault::kSilent:
      if (link == RDZV_VERBS_INFINIBAND) {
        return "Where a write gets no answer: are the ports on one fabric and in one partition, "
               "and has "
               "the subnet manager routed them? Try ibtracert";
      }
      if (link == RDZV_VERBS_ROCE_V1)
        return "Where a write gets no answer: RoCE v1 is not routed. Are the ports in one VLAN?";
      return "Where a write gets no answer: is UDP port 4791 open between the hosts? Ports of one "
             "host that share a subnet also need the sysctl arp_ignore";
    case Fault::kUntried: return "Where pairs were not tried in time: raise --timeout";
    case Fault::kOther:
      return "Where the device gives an error: read the kernel's log on both hosts";
    case Fault::kMismatch:
    case Fault::kLocal: break;  // their causes come with a remedy
  }
  return "";
}

}  // namespace rdzv::check
