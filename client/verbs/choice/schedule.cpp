#include "client/verbs/choice/schedule.hpp"

#include <functional>
#include <set>

#include "client/verbs/choice/disjoint_sets.hpp"

namespace rdzv::verbs {
namespace {

using Pair = std::pair<uint32_t, uint32_t>;

constexpr size_t kPartners = 4;

Pair ordered(uint32_t a, uint32_t b) { return {std::min(a, b), std::max(a, b)}; }

template <class T>
void sort_and_unique(std::vector<T>& items) {
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

bool wants_all(const Cluster::Member& member) { return member.has_ports() && !member.peers; }

// Visits the pairs of ranks in which one has named the other.
void each_named_pair(const Cluster& cluster, const std::function<void(Rank, Rank)>& visit) {
  for (Rank rank = 0; rank < cluster.ranks.size(); rank++) {
    const Cluster::Member& member = cluster.ranks[rank];
    if (!member.peers || !member.has_ports()) continue;
    for (const Rank peer : *member.peers) {
      if (cluster.ranks[peer].has_ports()) visit(rank, peer);
    }
  }
}

// Hosts with a rank that wants all form a ring with chords, so that a few bad ones do not split it.
// Each other host tries two of them.
void add_partners_of_all(const Cluster& cluster, std::set<Pair>& partners) {
  std::vector<uint32_t> ring;
  std::vector<uint32_t> others;
  for (uint32_t host = 0; host < cluster.hosts.size(); host++) {
    const auto& ranks = cluster.hosts[host];
    const bool in_ring =
        std::ranges::any_of(ranks, [&](Rank rank) { return wants_all(cluster.ranks[rank]); });
    (in_ring ? ring : others).push_back(host);
  }
  if (ring.empty()) return;
  for (size_t at = 0; at < ring.size(); at++) {
    for (const size_t step : {size_t{1}, std::max<size_t>(2, ring.size() / 3)})
      partners.insert(ordered(ring[at], ring[(at + step) % ring.size()]));
  }
  for (size_t at = 0; at < others.size(); at++) {
    for (const size_t step : {0, 1})
      partners.insert(ordered(others[at], ring[(at + step) % ring.size()]));
  }
}

// A few for each host, and then as many as it takes to link every group of ranks.
void add_named_partners(const Cluster& cluster, std::set<Pair>& partners) {
  const auto hosts_of = [&](Rank a, Rank b) {
    return ordered(cluster.ranks[a].host, cluster.ranks[b].host);
  };
  std::vector<size_t> counts(cluster.hosts.size());
  DisjointSets linked(cluster.ranks.size());
  each_named_pair(cluster, [&](Rank a, Rank b) {
    const Pair hosts = hosts_of(a, b);
    if (counts[hosts.first] < kPartners && counts[hosts.second] < kPartners &&
        partners.insert(hosts).second) {
      counts[hosts.first]++;
      counts[hosts.second]++;
    }
    if (partners.contains(hosts)) linked.join(a, b);
  });
  each_named_pair(cluster, [&](Rank a, Rank b) {
    if (linked.join(a, b)) partners.insert(hosts_of(a, b));
  });
}

std::set<Pair> partner_hosts(const Cluster& cluster, std::optional<uint32_t> only) {
  std::set<Pair> partners;
  for (uint32_t host = 0; host < cluster.hosts.size(); host++) partners.emplace(host, host);
  add_partners_of_all(cluster, partners);
  add_named_partners(cluster, partners);
  if (only) std::erase_if(partners, [&](Pair p) { return p.first != only && p.second != only; });
  return partners;
}

// Adds the pairs of keys of the ranks that are connected on partner hosts.
void add_key_pairs(const Cluster& cluster, const std::set<Pair>& partners,
                   const std::function<uint32_t(Rank)>& key, std::vector<Pair>& pairs) {
  const auto keys_on = [&](uint32_t host, bool only_those_that_want_all) {
    std::vector<uint32_t> keys;
    for (const Rank rank : cluster.hosts[host]) {
      const Cluster::Member& member = cluster.ranks[rank];
      if (only_those_that_want_all ? wants_all(member) : member.has_ports())
        keys.push_back(key(rank));
    }
    sort_and_unique(keys);
    return keys;
  };
  for (const Pair& hosts : partners) {
    std::vector<Pair> between;
    for (const Pair& way : {hosts, Pair(hosts.second, hosts.first)}) {
      const std::vector<uint32_t> theirs = keys_on(way.second, false);
      for (const uint32_t ours : keys_on(way.first, true)) {
        for (const uint32_t other : theirs) between.push_back(ordered(ours, other));
      }
    }
    sort_and_unique(between);
    pairs.insert(pairs.end(), between.begin(), between.end());
  }
  each_named_pair(cluster, [&](Rank a, Rank b) {
    if (partners.contains(ordered(cluster.ranks[a].host, cluster.ranks[b].host)))
      pairs.push_back(ordered(key(a), key(b)));
  });
  sort_and_unique(pairs);
}

}  // namespace

std::vector<AddressPair> pairs_of(const Cluster& cluster, const Assignment& assignment,
                                  std::optional<uint32_t> host) {
  const std::set<Pair> partners = partner_hosts(cluster, host);
  std::vector<AddressPair> pairs;
  for (size_t rail = 0; rail < cluster.rails; rail++) {
    add_key_pairs(
        cluster, partners, [&](Rank rank) { return assignment[rank].at(rail); }, pairs);
  }
  std::erase_if(pairs, [](const AddressPair& pair) { return pair.first == pair.second; });
  return pairs;
}

std::vector<AddressPair> all_pairs(const Cluster& cluster, std::optional<uint32_t> host) {
  std::vector<Pair> lists;
  add_key_pairs(
      cluster, partner_hosts(cluster, host), [&](Rank rank) { return cluster.ranks[rank].list; },
      lists);
  std::vector<AddressPair> pairs;
  for (const auto& [first, second] : lists) {
    for (size_t i = 0; i < cluster.lists[first].entries.size(); i++) {
      for (size_t j = 0; j < cluster.lists[second].entries.size(); j++) {
        const AddressPair pair{cluster.id(first, i), cluster.id(second, j)};
        if (pair.first < pair.second &&
            are_alike(cluster.entry(pair.first), cluster.entry(pair.second)))
          pairs.push_back(pair);
      }
    }
  }
  std::ranges::sort(pairs);
  return pairs;
}

std::vector<std::vector<Rank>> connected_groups(const Cluster& cluster) {
  DisjointSets sets(cluster.ranks.size());
  each_named_pair(cluster, [&](Rank a, Rank b) { sets.join(a, b); });
  const bool one_group = std::ranges::any_of(cluster.ranks, wants_all);
  std::vector<std::vector<Rank>> groups(cluster.ranks.size());
  for (Rank rank = 0; rank < cluster.ranks.size(); rank++) {
    if (cluster.ranks[rank].has_ports()) groups[one_group ? 0 : sets.find(rank)].push_back(rank);
  }
  std::erase_if(groups, [](const auto& group) { return group.empty(); });
  return groups;
}

}  // namespace rdzv::verbs
