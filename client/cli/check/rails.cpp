// Ports of the same name make a rail, since sites cable the same slot of every host alike. Networks
// correct that for a host whose devices are named otherwise.
#include <algorithm>
#include <cstring>
#include <set>

#include "client/cli/check/layout.hpp"

namespace rdzv::check {
namespace {

class RailFinder {
 public:
  explicit RailFinder(Fabric& fabric) : fabric_(fabric) {}

  void run() {
    group_by_name();
    follow_networks();
    if (fabric_.host_count > 1) adopt_lone_ports();

    std::erase_if(drafts_, [](const Draft& draft) { return draft.ports.empty(); });
    for (const Draft& draft : drafts_) {
      Rail rail{draft.name};
      for (const size_t port : draft.ports)
        rail.testers.push_back(fabric_.ports[port].tester.value_or(0));
      std::ranges::sort(rail.testers);
      for (const size_t tester : rail.testers) fabric_.testers[tester].rail = fabric_.rails.size();
      fabric_.rails.push_back(std::move(rail));
    }
  }

 private:
  struct Draft {
    std::string name;
    std::vector<size_t> ports;
    std::string network;          // that most of them are on
    std::set<std::string> hosts;  // with a port here, or one of this name that does not work
    rdzv_verbs_link link = RDZV_VERBS_INFINIBAND;
  };

  void group_by_name() {
    std::map<std::string, Draft> by_name;
    for (size_t index = 0; index < fabric_.ports.size(); index++) {
      const Port& port = fabric_.ports[index];
      Draft& draft = by_name[port.facts.name()];
      draft.hosts.insert(port.host);
      if (port.tester) draft.ports.push_back(index);
    }
    for (auto& [name, draft] : by_name) {
      if (draft.ports.empty()) continue;
      std::vector<std::string> networks;
      networks.reserve(draft.ports.size());
      for (const size_t port : draft.ports) networks.push_back(fabric_.ports[port].facts.network);
      const PortFacts& first = fabric_.ports[draft.ports[0]].facts;
      draft.name = name;
      draft.network = most_common(networks);
      // In a tie the first host decides, so that two names do not both get the same network.
      if (std::ranges::count(networks, first.network) ==
          std::ranges::count(networks, draft.network))
        draft.network = first.network;
      draft.link = first.address.link;
      drafts_.push_back(std::move(draft));
    }
    std::ranges::sort(drafts_, [](const Draft& a, const Draft& b) {
      return strverscmp(a.name.c_str(), b.name.c_str()) < 0;
    });
  }

  // A port on another rail's network belongs there. A network that few hosts are on is only a
  // switch's or a cable's, and says nothing.
  void follow_networks() {
    std::map<std::string, std::set<std::string>> hosts_on;
    for (const Port& port : fabric_.ports) {
      if (port.tester && !port.facts.network.empty())
        hosts_on[port.facts.network].insert(port.host);
    }
    std::vector<std::pair<size_t, Draft*>> strays;
    for (Draft& draft : drafts_) {
      std::erase_if(draft.ports, [&](size_t index) {
        const Port& port = fabric_.ports[index];
        if (port.facts.network == draft.network ||
            2 * hosts_on[port.facts.network].size() <= fabric_.host_count)
          return false;
        draft.hosts.erase(port.host);
        strays.emplace_back(index, &draft);
        return true;
      });
    }
    for (const auto& [index, origin] : strays) {
      const Port& port = fabric_.ports[index];
      const auto home = std::ranges::find_if(drafts_, [&](const Draft& draft) {
        return draft.network == port.facts.network && !draft.hosts.contains(port.host);
      });
      join(home == drafts_.end() ? *origin : *home, index);
    }
  }

  // A port with no namesake that works needs partners from another rail: one on its network, or
  // else one that its host has no port for.
  void adopt_lone_ports() {
    for (Draft& lone : drafts_) {
      if (lone.ports.size() != 1) continue;
      Port& port = fabric_.ports[lone.ports[0]];
      Draft* best = nullptr;
      int best_fit = 0;
      for (Draft& draft : drafts_) {
        const bool has_partner = std::ranges::any_of(
            draft.ports, [&](size_t other) { return fabric_.ports[other].host != port.host; });
        if (!has_partner || draft.link != port.facts.address.link) continue;
        const int fit = (!draft.network.empty() && draft.network == port.facts.network ? 2 : 0) +
                        (draft.hosts.contains(port.host) ? 0 : 1);
        if (fit > best_fit) std::tie(best, best_fit) = std::pair(&draft, fit);
      }
      if (best == nullptr) continue;
      port.guest = true;
      join(*best, lone.ports[0]);
      lone.ports.clear();
    }
  }

  void join(Draft& draft, size_t port) {
    draft.ports.push_back(port);
    draft.hosts.insert(fabric_.ports[port].host);
  }

  Fabric& fabric_;
  std::vector<Draft> drafts_;
};

}  // namespace

void find_rails(Fabric& fabric) { RailFinder(fabric).run(); }

}  // namespace rdzv::check
