#include "client/cli/check/layout.hpp"

#include <algorithm>
#include <set>

#include "client/verbs/assignment.hpp"

namespace rdzv::check {
namespace {

verbs::Applicant to_applicant(const Inventory& inventory) {
  verbs::Applicant applicant{
      .host = inventory.host, .listed = inventory.listed, .local_rank = inventory.local_rank};
  if (!inventory.problem.empty()) return applicant;
  for (const uint32_t slot : inventory.eligible) {
    const PortFacts& port = inventory.ports.at(slot);
    applicant.candidates.push_back({port.address, port.solitary ? "" : port.network, port.rate_mbps,
                                    port.near, port.problem.empty()});
  }
  return applicant;
}

class Layout {
 public:
  Layout(const std::map<Rank, Inventory>& inventories, bool all_devices)
      : inventories_(inventories) {
    fabric_.all_devices = all_devices;
    for (const auto& entry : inventories) hosts_.insert(entry.second.host);
    fabric_.host_count = hosts_.size();
  }

  Fabric run() {
    fabric_.all_devices ? test_every_port() : test_as_a_job_would();
    add_other_ports();
    if (fabric_.all_devices) {
      find_rails(fabric_);
      expect_what_other_hosts_have();
    }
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

  void test_as_a_job_would() {
    std::vector<verbs::Applicant> applicants;
    applicants.reserve(inventories_.size());
    for (const auto& entry : inventories_) applicants.push_back(to_applicant(entry.second));
    const auto assignment = verbs::assign_ports(applicants, 1);
    Rail& rail = fabric_.rails.emplace_back();
    for (const auto& [rank, inventory] : inventories_) {
      const std::vector<size_t>& taken = assignment[rail.testers.size()];
      rail.testers.push_back(fabric_.testers.size());
      if (taken.empty()) {
        add_bystander(rank, inventory.eligible);
        continue;
      }
      const uint32_t slot = inventory.eligible[taken[0]];
      inventory.ports[slot].problem.empty() ? add_tester(rank, slot) : add_bystander(rank, {slot});
    }
  }

  // A port goes to a rank that is near it, and then to the one that has the fewest.
  void test_every_port() {
    using Identity = std::tuple<std::string, std::string, std::array<uint8_t, 16>>;
    std::map<Identity, std::vector<std::pair<Rank, uint32_t>>> viewers;
    std::set<Rank> able;
    for (const auto& [rank, inventory] : inventories_) {
      for (uint32_t slot = 0; slot < inventory.ports.size(); slot++) {
        const PortFacts& port = inventory.ports[slot];
        if (!port.wanted || !port.problem.empty()) continue;
        viewers[{inventory.host, port.name(), verbs::gid_of(port.address).ip}].emplace_back(rank,
                                                                                            slot);
        able.insert(rank);
      }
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
      if (!able.contains(rank)) add_bystander(rank, inventory.eligible);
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

  // An adapter's second port often has no cable, so a port that does not work is a fault only if
  // its namesakes on other hosts do.
  void expect_what_other_hosts_have() {
    std::map<std::string, std::set<std::string>> working;  // the hosts, by the port's name
    std::map<std::string, size_t> wanted;                  // by host
    for (const Port& port : fabric_.ports) {
      if (port.tester) working[port.facts.name()].insert(port.host);
      if (port.facts.wanted) wanted[port.host]++;
    }
    for (Port& port : fabric_.ports) {
      if (port.facts.problem.empty() || !port.facts.wanted) continue;
      const size_t elsewhere = working[port.facts.name()].size();
      if (port.facts.required || (elsewhere > 0 && 2 * elsewhere >= hosts_.size() - 1))
        port.blamed = true;
    }

    std::vector<size_t> counts;
    counts.reserve(wanted.size());
    for (const auto& entry : wanted) counts.push_back(entry.second);
    const size_t usual = most_common(counts);
    for (const auto& [name, hosts] : working) {
      if (2 * hosts.size() <= hosts_.size()) continue;
      const Endpoint namesake =
          fabric_.ports[known_[*hosts.begin()][name].begin()->second].facts.address;
      for (const std::string& host : hosts_) {
        if (wanted[host] >= usual || known_[host].contains(name) || known_[host].contains("") ||
            known_[host].contains(namesake.device))
          continue;
        PortFacts facts{.state = "ABSENT",
                        .problem =
                            "most hosts have it, and this one does not. Look for the adapter in "
                            "lspci and dmesg"};
        verbs::set_names(facts.address, host, namesake.device);
        facts.address.port = namesake.port;
        fabric_.ports[port_index(host, facts)].blamed = true;
        wanted[host]++;
      }
    }
  }

  const std::map<Rank, Inventory>& inventories_;
  std::set<std::string> hosts_;
  // The index of each port, by host, name and GID.
  std::map<std::string, std::map<std::string, std::map<std::array<uint8_t, 16>, size_t>>> known_;
  Fabric fabric_;
};

}  // namespace

Fabric lay_out(const std::map<Rank, Inventory>& inventories, bool all_devices) {
  return Layout(inventories, all_devices).run();
}

}  // namespace rdzv::check
