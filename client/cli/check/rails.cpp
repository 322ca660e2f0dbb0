// Ports that were seen to reach each other are on one fabric, which is cut into rails with a port
// of each host. A port that reached nobody, or is down, takes the place that its host leaves empty
// on a rail. The trials there then show what is wrong with it.
#include <algorithm>
#include <cstring>
#include <functional>
#include <set>

#include "client/cli/check/layout.hpp"

namespace rdzv::check {
namespace {

// Ports with the same name at the same PCI address are meant to be cabled alike.
using Slot = std::pair<std::string, std::string>;

Slot slot_of(const Port& port) { return {port.facts.name(), port.facts.pci_address}; }

bool is_infiniband(const PortFacts& port) { return port.address.link == RDZV_VERBS_INFINIBAND; }

// By port: its fabric if that has another host too, or else 0.
std::vector<uint32_t> shared_fabrics(const std::vector<Port>& ports) {
  std::map<uint32_t, std::set<std::string_view>> hosts;
  for (const Port& port : ports) hosts[port.facts.fabric].insert(port.host);
  std::vector<uint32_t> shared;
  shared.reserve(ports.size());
  for (const Port& port : ports)
    shared.push_back(hosts[port.facts.fabric].size() > 1 ? port.facts.fabric : 0);
  return shared;
}

class RailFinder {
 public:
  explicit RailFinder(Fabric& fabric) : fabric_(fabric), shared_(shared_fabrics(fabric.ports)) {}

  void run() {
    group_by_fabric_and_name();
    merge([](const Draft& draft) { return draft.fabric == 0 ? "" : std::to_string(draft.fabric); });
    merge([](const Draft& draft) { return draft.name; });
    // Two fabrics that each have a few of the hosts need not be one rail.
    merge([](const Draft&) { return "any"; },
          [&](const Draft& draft, const Draft& home) {
            return draft.fabric == 0 || 2 * home.hosts.size() >= fabric_.host_count;
          });
    std::ranges::stable_sort(drafts_, precedes_by_name);
    std::map<std::string, size_t> namesakes;
    for (Draft& draft : drafts_) {
      if (working(draft).empty()) continue;
      if (const size_t count = ++namesakes[draft.name]; count > 1)
        draft.suffix = fmt::format(" ({})", count);
    }
    for (const Draft& draft : drafts_) mark_strays(draft);
    for (const Draft& draft : drafts_) blame_ports_that_should_work(draft);
    add_absent_ports();
    for (Draft& draft : drafts_) find_partners_if_alone(draft);
    for (const Draft& draft : drafts_) add_rail(draft);
  }

 private:
  struct Draft {
    std::string name;     // of its first ports, which are the most
    uint32_t fabric = 0;  // likewise
    std::vector<size_t> ports;
    std::set<std::string> hosts;
    std::string suffix;  // tells it from another rail of that name
  };

  static bool precedes_by_name(const Draft& a, const Draft& b) {
    return strverscmp(a.name.c_str(), b.name.c_str()) < 0;
  }

  const PortFacts& sample(const Draft& draft) const { return fabric_.ports[draft.ports[0]].facts; }

  std::vector<size_t> working(const Draft& draft) const {
    std::vector<size_t> ports = draft.ports;
    std::erase_if(ports, [&](size_t port) { return !fabric_.ports[port].tester; });
    return ports;
  }

  // By port, the fabric that it should be on: the one that it is on, unless that is none, or most
  // hosts have that slot on another.
  std::vector<uint32_t> intended_fabrics() const {
    std::map<Slot, std::vector<size_t>> slots;
    for (size_t port = 0; port < shared_.size(); port++)
      slots[slot_of(fabric_.ports[port])].push_back(port);
    std::vector<uint32_t> intended = shared_;
    for (const auto& [slot, ports] : slots) {
      std::vector<uint32_t> seen;
      for (const size_t port : ports) {
        if (shared_[port] != 0) seen.push_back(shared_[port]);
      }
      const uint32_t usual = most_common(seen);
      const bool outvotes =
          !slot.second.empty() && 2 * std::ranges::count(seen, usual) > std::ssize(seen);
      for (const size_t port : ports) {
        if (shared_[port] == 0 || outvotes) intended[port] = usual;
      }
    }
    return intended;
  }

  void group_by_fabric_and_name() {
    const std::vector<uint32_t> intended = intended_fabrics();
    std::map<std::pair<uint32_t, std::string>, size_t> known;
    for (size_t index = 0; index < fabric_.ports.size(); index++) {
      const Port& port = fabric_.ports[index];
      const std::string name = port.facts.name();
      if (!port.tester && (port.facts.problem.empty() || !port.facts.wanted || name.empty()))
        continue;
      size_t place = drafts_.size();
      if (intended[index] != 0) {
        const size_t first = known.emplace(std::pair(intended[index], name), place).first->second;
        if (first < place && !drafts_[first].hosts.contains(port.host)) place = first;
      }
      if (place == drafts_.size()) drafts_.push_back({name, intended[index]});
      drafts_[place].ports.push_back(index);
      drafts_[place].hosts.insert(port.host);
    }
  }

  // Each draft joins the most alike of the larger ones with its key that have none of its hosts. An
  // empty key matches nothing.
  void merge(const std::function<std::string(const Draft&)>& key_of,
             const std::function<bool(const Draft&, const Draft&)>& may_join = {}) {
    std::ranges::stable_sort(drafts_, std::greater(), [&](const Draft& draft) {
      return std::tuple(draft.ports.size(), draft.fabric != 0, sample(draft).problem.empty());
    });
    std::map<std::string, std::vector<Draft*>> homes;
    for (Draft& draft : drafts_) {
      const std::string key = key_of(draft);
      if (key.empty()) continue;
      const auto likeness = [&](const Draft& home) {
        const PortFacts& a = sample(draft);
        const PortFacts& b = sample(home);
        return std::tuple(draft.fabric == home.fabric && home.fabric != 0, a.model == b.model,
                          a.rate_mbps == b.rate_mbps, a.pci_address == b.pci_address,
                          is_infiniband(a) == is_infiniband(b), draft.name == home.name);
      };
      Draft* best = nullptr;
      for (Draft* home : homes[key]) {
        const auto is_there = [&](const std::string& host) { return home->hosts.contains(host); };
        if (std::ranges::any_of(draft.hosts, is_there) || (may_join && !may_join(draft, *home)))
          continue;
        if (best == nullptr || likeness(*home) > likeness(*best)) best = home;
      }
      if (best == nullptr) {
        homes[key].push_back(&draft);
        continue;
      }
      best->ports.insert(best->ports.end(), draft.ports.begin(), draft.ports.end());
      best->hosts.merge(draft.hosts);
      draft.ports.clear();
    }
    std::erase_if(drafts_, [](const Draft& draft) { return draft.ports.empty(); });
  }

  void mark_strays(const Draft& draft) {
    for (const size_t index : working(draft)) {
      Port& port = fabric_.ports[index];
      port.astray = shared_[index] == 0 || shared_[index] != draft.fabric;
      if (!port.astray || shared_[index] == 0) continue;
      const auto other = std::ranges::find(drafts_, shared_[index], &Draft::fabric);
      if (other != drafts_.end()) port.reached_rail = other->name + other->suffix;
    }
  }

  // An adapter's second port often has no cable, so a port that does not work is a fault only if
  // its rail works on other hosts.
  void blame_ports_that_should_work(const Draft& draft) {
    const size_t elsewhere = working(draft).size();
    for (const size_t index : draft.ports) {
      Port& port = fabric_.ports[index];
      if (port.tester) continue;
      port.blamed |=
          port.facts.required || (elsewhere > 0 && 2 * elsewhere >= fabric_.host_count - 1);
    }
  }

  void add_absent_ports() {
    std::map<std::string, std::set<std::string>> names;  // by host
    std::set<std::string> excused;                       // by --device, or for having no device
    for (const Port& port : fabric_.ports) {
      names[port.host].insert(port.facts.name());
      if (port.facts.required || port.facts.name().empty()) excused.insert(port.host);
    }
    std::vector<size_t> counts;
    counts.reserve(names.size());
    for (const auto& entry : names) counts.push_back(entry.second.size());
    const size_t usual = most_common(counts);
    for (const Draft& draft : drafts_) {
      if (2 * working(draft).size() <= fabric_.host_count) continue;
      for (const auto& [host, own] : names) {
        if (own.size() >= usual || draft.hosts.contains(host) || excused.contains(host)) continue;
        Port port{
            .host = host,
            .facts = {.state = "ABSENT"},
            .verdict = Verdict::kAbsent,
            .blamed = true,
            .detail = fmt::format("most hosts have a port on rail {}{}, and this one does not",
                                  draft.name, draft.suffix),
            .advice = "Look for the adapter in lspci and dmesg"};
        port.facts.problem = port.detail;
        // The adapters after a missing one may have moved up to its name.
        const bool named = !own.contains(draft.name);
        verbs::set_names(port.facts.address, host, named ? sample(draft).address.device : "");
        port.facts.address.port = named ? sample(draft).address.port : 0;
        fabric_.ports.push_back(std::move(port));
      }
    }
  }

  // The only port that works on its rail is tested on another rail of its fabric.
  void find_partners_if_alone(Draft& lone) {
    const std::vector<size_t> ports = working(lone);
    if (ports.size() != 1 || shared_[ports[0]] == 0) return;
    for (Draft& draft : drafts_) {
      if (draft.fabric != shared_[ports[0]] || working(draft).size() < 2 ||
          sample(draft).rate_mbps != fabric_.ports[ports[0]].facts.rate_mbps)
        continue;
      draft.ports.push_back(ports[0]);
      lone.ports.clear();
      return;
    }
  }

  void add_rail(const Draft& draft) {
    Rail rail{draft.name + draft.suffix};
    for (const size_t port : working(draft))
      rail.testers.push_back(fabric_.ports[port].tester.value_or(0));
    if (rail.testers.empty()) return;
    std::ranges::sort(rail.testers);
    for (const size_t tester : rail.testers) fabric_.testers[tester].rail = fabric_.rails.size();
    fabric_.rails.push_back(std::move(rail));
  }

  Fabric& fabric_;
  std::vector<uint32_t> shared_;
  std::vector<Draft> drafts_;
};

}  // namespace

// A rail whose switch is dead reaches no other host either. So it takes a sign that the ports work:
// a subnet manager on each host, which gives out the same LIDs, or another port that they reach.
std::set<size_t> find_private_ports(const std::vector<Port>& ports) {
  const std::vector<uint32_t> shared = shared_fabrics(ports);
  std::set<Slot> shared_slots;
  std::optional<uint32_t> fastest;
  std::map<uint16_t, std::set<std::string_view>> hosts_with_lid;
  std::map<uint32_t, size_t> sizes;
  for (size_t index = 0; index < ports.size(); index++) {
    const PortFacts& facts = ports[index].facts;
    if (shared[index] != 0) {
      shared_slots.insert(slot_of(ports[index]));
      fastest = std::max(fastest.value_or(0), facts.rate_mbps);
    } else if (facts.problem.empty()) {
      if (is_infiniband(facts)) hosts_with_lid[facts.address.lid].insert(ports[index].host);
      if (facts.fabric != 0) sizes[facts.fabric]++;
    }
  }
  std::set<size_t> found;
  for (size_t index = 0; fastest && index < ports.size(); index++) {
    const PortFacts& facts = ports[index].facts;
    if (!facts.problem.empty() || !facts.wanted || facts.required ||
        shared_slots.contains(slot_of(ports[index])))
      continue;
    const bool own_subnet = is_infiniband(facts) && hosts_with_lid[facts.address.lid].size() > 1;
    if ((own_subnet && facts.rate_mbps <= *fastest) ||
        (sizes[facts.fabric] > 1 && facts.rate_mbps < *fastest))
      found.insert(index);
  }
  return found;
}

void find_rails(Fabric& fabric) { RailFinder(fabric).run(); }

}  // namespace rdzv::check
