#include "client/verbs/choice/fabrics.hpp"

#include <functional>
#include <set>
#include <tuple>

#include "client/verbs/choice/disjoint_sets.hpp"

namespace rdzv::verbs {
namespace {

bool share_a_subnet(const Cluster& cluster, AddressPair pair) {
  const PortList::Entry& a = cluster.entry(pair.first);
  const PortList::Entry& b = cluster.entry(pair.second);
  return Subnet{a.gid, std::max(a.prefix, b.prefix)}.contains(b.gid);
}

// Puts out addresses, the one that fails most often first, until no failure is left in a fabric.
std::vector<bool> find_outcasts(const Cluster& cluster, const std::vector<Probe>& probes,
                                const std::vector<AddressId>& fabric) {
  std::vector<std::vector<AddressId>> missed(fabric.size());
  std::vector<uint32_t> tries(fabric.size());
  for (const Probe& probe : probes) {
    const auto [a, b] = probe.pair;
    if (fabric[a] != fabric[b] || cluster.host(a) == cluster.host(b)) continue;
    tries[a]++;
    tries[b]++;
    if (probe.result == Reach::kReached) continue;
    missed[a].push_back(b);
    missed[b].push_back(a);
  }
  // Of equals, it is the slower port that goes, and then one whose ranks have more to choose from.
  const auto standing = [&](AddressId id) {
    const size_t choices = cluster.lists[cluster.owner(id)].entries.size();
    return std::tuple(1000 * missed[id].size() / tries[id], -int64_t{cluster.port(id).rate_mbps},
                      choices, id);
  };
  std::set<decltype(standing(0)), std::greater<>> suspects;
  for (AddressId id = 0; id < fabric.size(); id++) {
    if (!missed[id].empty()) suspects.insert(standing(id));
  }
  std::vector<bool> out(fabric.size());
  while (!suspects.empty()) {
    const AddressId worst = std::get<3>(*suspects.begin());
    suspects.erase(suspects.begin());
    out[worst] = true;
    for (const AddressId other : missed[worst]) {
      suspects.erase(standing(other));
      std::erase(missed[other], worst);
      if (!missed[other].empty()) suspects.insert(standing(other));
    }
  }
  return out;
}

std::vector<AddressId> fabrics_through(const Cluster& cluster, const std::vector<Probe>& probes,
                                       const std::function<bool(AddressPair)>& counts) {
  const auto joined_without = [&](const std::vector<bool>& out) {
    DisjointSets sets(cluster.address_count());
    for (const Probe& probe : probes) {
      const auto [a, b] = probe.pair;
      if (probe.result == Reach::kReached && !out[a] && !out[b] && counts(probe.pair))
        sets.join(a, b);
    }
    return sets.names();
  };
  const std::vector<AddressId> whole = joined_without(std::vector<bool>(cluster.address_count()));
  return joined_without(find_outcasts(cluster, probes, whole));
}

}  // namespace

Fabrics find_fabrics(const Cluster& cluster, const std::vector<Probe>& probes) {
  return {fabrics_through(cluster, probes, [](AddressPair) { return true; }),
          fabrics_through(cluster, probes,
                          [&](AddressPair pair) { return share_a_subnet(cluster, pair); })};
}

const Probe* find_probe(const std::vector<Probe>& probes, AddressId a, AddressId b) {
  const AddressPair pair{std::min(a, b), std::max(a, b)};
  const auto found = std::ranges::lower_bound(probes, pair, {}, &Probe::pair);
  return found != probes.end() && found->pair == pair ? &*found : nullptr;
}

}  // namespace rdzv::verbs
