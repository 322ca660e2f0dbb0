#include "client/cli/check/layout.hpp"

#include <algorithm>
#include <set>

namespace rdzv::check {
namespace {

class Layout {
 public:
  Layout(const std::map<Rank, Inventory>& inventories, bool all_devices)
      : inventories_(inventories) {
    fabric_.all_devices = all_devices;
    std::set<std::string_view> hosts;
    for (const auto& entry : inventories) hosts.insert(entry.second.host);
    fabric_.host_count = hosts.size();
  }

  Fabric run() {
    fabric_.all_devices ? test_every_port() : test_as_a_job_would();
    add_other_ports();
    if (fabric_.all_devices) find_rails(fabric_);
    return std::move(fabric_);
  }

 private:
  // Ranks of a host that have different GIDs on a port, as containers do, count as different ports.
  size_t port_index(const std::string& host, const PortFacts& facts) {
    auto& by_gid = known_[host][facts.name()];
    const auto [found, added] =
        by_gid.emplace(verbs::gid_of(facts.address).ip, fabric_.ports.size());
    if (!added) return found->second;
    Port& port = fabric_.ports.emplace_back(Port{host, facts});
    if (facts.problem.empty()) return found->second;
    port.verdict = facts.state == "DOWN"     ? Verdict::kDown
                   : facts.state == "ABSENT" ? Verdict::kAbsent
                                             : Verdict::kUnusable;
    const size_t end = facts.problem.find(". ");
    port.detail = facts.problem.substr(0, end);
    if (end != std::string::npos) port.advice = facts.problem.substr(end + 2);
    return found->second;
  }

  void add_tester(Rank rank, uint32_t slot) {
    const Inventory& inventory = inventories_.at(rank);
    const size_t index = port_index(inventory.host, inventory.ports.at(slot));
    Port& port = fabric_.ports[index];
    if (!port.tester || (inventory.ports[slot].near && !port.facts.near)) {
      port.tester = fabric_.testers.size();
      port.facts.near = inventory.ports[slot].near;
    }
    fabric_.testers.push_back({rank, inventory.host, index, slot});
  }

  // For a rank that has no port, because of these.
  void add_bystander(Rank rank, const std::vector<uint32_t>& slots) {
    const Inventory& inventory = inventories_.at(rank);
    std::string problem = inventory.problem;
    for (const uint32_t slot : slots) {
      const PortFacts& facts = inventory.ports.at(slot);
      fabric_.ports[port_index(inventory.host, facts)].blamed = true;
      if (problem.empty())
        problem = fmt::format("{} cannot be used: {}", facts.name(), facts.problem);
    }
    fabric_.testers.push_back({.rank = rank, .host = inventory.host, .problem = problem});
  }

  // For a rank that has no port on the others' fabric: the one that should have been there.
  static uint32_t missing_link(const Inventory& inventory, uint32_t first_choice,
                               const std::set<std::string>& chosen_names,
                               const std::set<uint32_t>& working_fabrics) {
    const auto suspicion = [&](uint32_t slot) {
      const PortFacts& port = inventory.ports.at(slot);
      return std::tuple(
          !working_fabrics.contains(port.fabric) && chosen_names.contains(port.name()),
          slot == first_choice, port.problem.empty());
    };
    uint32_t best = first_choice;
    for (uint32_t slot = 0; slot < inventory.ports.size() && !inventory.listed; slot++) {
      if (suspicion(slot) > suspicion(best)) best = slot;
    }
    return best;
  }

  void test_as_a_job_would() {
    std::set<std::string> chosen_names;
    std::map<uint32_t, std::string_view> first_hosts;  // by fabric
    std::set<uint32_t> working_fabrics;
    for (const auto& [rank, inventory] : inventories_) {
      if (inventory.chosen) chosen_names.insert(inventory.ports.at(*inventory.chosen).name());
      for (const PortFacts& port : inventory.ports) {
        if (port.fabric != 0 &&
            first_hosts.emplace(port.fabric, inventory.host).first->second != inventory.host)
          working_fabrics.insert(port.fabric);
      }
      if (fabric_.refusal.empty()) fabric_.refusal = inventory.refusal;
      if (fabric_.notes.empty() && !inventory.warning.empty())
        fabric_.notes.push_back(inventory.warning);
    }
    Rail& rail = fabric_.rails.emplace_back();
    for (const auto& [rank, inventory] : inventories_) {
      rail.testers.push_back(fabric_.testers.size());
      if (!inventory.first_choice) {
        add_bystander(rank, inventory.culprits);
        continue;
      }
      const uint32_t slot = inventory.chosen ? *inventory.chosen
                                             : missing_link(inventory, *inventory.first_choice,
                                                            chosen_names, working_fabrics);
      inventory.ports[slot].problem.empty() ? add_tester(rank, slot) : add_bystander(rank, {slot});
    }
  }

  // A port goes to a rank that is near it, and then to the one that has the fewest.
  void test_every_port() {
    std::map<size_t, std::vector<std::pair<Rank, uint32_t>>> viewers;  // by port
    std::set<Rank> able;
    for (const auto& [rank, inventory] : inventories_) {
      for (uint32_t slot = 0; slot < inventory.ports.size(); slot++) {
        const PortFacts& port = inventory.ports[slot];
        if (!port.wanted || !port.problem.empty()) continue;
        viewers[port_index(inventory.host, port)].emplace_back(rank, slot);
        able.insert(rank);
      }
    }
    for (const size_t port : find_private_ports(fabric_.ports)) {
      viewers.erase(port);
      fabric_.ports[port].detail = "private to the host, like the ports that manage NVLink";
    }
    std::map<Rank, std::set<uint32_t>> slots;
    for (const auto& entry : viewers) {
      const auto best = std::ranges::min_element(entry.second, {}, [&](const auto& viewer) {
        return std::pair(!inventories_.at(viewer.first).ports[viewer.second].near,
                         slots[viewer.first].size());
      });
      slots[best->first].insert(best->second);
    }
    for (const auto& [rank, inventory] : inventories_) {
      for (const uint32_t slot : slots[rank]) add_tester(rank, slot);
      if (!able.contains(rank)) add_bystander(rank, inventory.culprits);
    }
  }

  // One rank's word that a port is usable outweighs another's that it is not.
  void add_other_ports() {
    for (const bool usable : {true, false}) {
      for (const auto& [rank, inventory] : inventories_) {
        for (const PortFacts& facts : inventory.ports) {
          if (facts.problem.empty() != usable || known_[inventory.host].contains(facts.name()))
            continue;
          Port& port = fabric_.ports[port_index(inventory.host, facts)];
          if (!usable) continue;
          port.detail = facts.wanted ? "no rank used it" : "--device leaves it out";
          if (facts.wanted) port.advice = "--all-devices tests every active port";
        }
      }
    }
  }

  const std::map<Rank, Inventory>& inventories_;
  // The index of each port, by host, name and GID.
  std::map<std::string, std::map<std::string, std::map<std::array<uint8_t, 16>, size_t>>> known_;
  Fabric fabric_;
};

}  // namespace

Fabric lay_out(const std::map<Rank, Inventory>& inventories, bool all_devices) {
  return Layout(inventories, all_devices).run();
}

}  // namespace rdzv::check
