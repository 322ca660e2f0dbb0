#include "client/verbs/choice/placement.hpp"

#include <set>
#include <span>
#include <tuple>

namespace rdzv::verbs {
namespace {

struct Option {
  uint32_t port;
  AddressKind kind;
  AddressId id = 0;
};

// How many ranks use each port of a list.
using Loads = std::vector<uint32_t>;

// Smaller is better.
std::pair<int64_t, char> merit(const PortList& list, const std::string& row, uint32_t port) {
  return {-int64_t{list.ports[port].rate_mbps}, row[port]};
}

// Ranks with lists of their own know nothing of each other's loads, so among equals each starts to
// look at its own position.
std::optional<Option> pick(const Cluster& cluster, Rank rank, size_t rail,
                           std::vector<Option> options, const Loads& loads) {
  const std::string& row = cluster.row(rank, rail);
  std::erase_if(options, [&](const Option& o) { return row[o.port] == Preference::kNotAllowed; });
  if (options.empty()) return std::nullopt;
  const auto standing = [&](const Option& option) {
    return std::pair(merit(cluster.list_of(rank), row, option.port), option.kind);
  };
  const auto best = standing(*std::ranges::min_element(options, {}, standing));
  std::erase_if(options, [&](const Option& option) { return standing(option) != best; });
  if (!cluster.ranks[rank].preference.named) {
    const size_t start = cluster.ranks[rank].position * cluster.rails % options.size();
    std::rotate(options.begin(), options.begin() + static_cast<ptrdiff_t>(start), options.end());
  }
  return *std::ranges::min_element(options, {}, [&](const Option& o) { return loads[o.port]; });
}

// Those whose ports the user named go first, since they have no choice.
std::vector<Rank> in_order_of_choosing(const Cluster& cluster, std::vector<Rank> ranks) {
  std::erase_if(ranks, [&](Rank rank) { return !cluster.ranks[rank].has_ports(); });
  std::ranges::sort(ranks, {}, [&](Rank rank) {
    return std::tuple(cluster.ranks[rank].host, !cluster.ranks[rank].preference.named, rank);
  });
  return ranks;
}

class Placer {
 public:
  Placer(const Cluster& cluster, const std::vector<Probe>& probes)
      : cluster_(cluster), probes_(probes), fabrics_(find_fabrics(cluster, probes)) {
    plan_.assignment.resize(cluster.ranks.size());
    for (const PortList& list : cluster.lists) loads_.emplace_back(list.ports.size());
  }

  PortPlan run() {
    for (const std::vector<Rank>& members : connected_groups(cluster_)) {
      std::vector<Rank> group = in_order_of_choosing(cluster_, members);
      for (size_t rail = 0; rail < cluster_.rails && !group.empty(); rail++) place(group, rail);
    }
    return std::move(plan_);
  }

 private:
  struct Fabric {
    const std::vector<AddressId>* names;
    AddressId name;
  };

  // What some ranks would get. Ranks that get nothing count first in its cost.
  struct Draft {
    std::vector<std::pair<Rank, AddressId>> taken;
    std::vector<Rank> odd;
    int64_t slowest = INT64_MIN;  // rates are negative here
    int64_t rates = 0;
    uint64_t distances = 0;
    uint64_t sharing = 0;
    uint64_t kinds = 0;

    auto cost() const { return std::tuple(odd.size(), slowest, rates, distances, sharing, kinds); }
  };

  std::vector<Option> options_in(const Fabric& fabric, Rank rank) const {
    const Cluster::Member& member = cluster_.ranks[rank];
    std::vector<Option> options;
    for (size_t index = 0; index < cluster_.list_of(rank).entries.size(); index++) {
      const AddressId id = cluster_.id(member.list, index);
      const uint32_t port = cluster_.entry(id).port;
      const bool on_another_rail = std::ranges::any_of(
          plan_.assignment[rank], [&](AddressId own) { return cluster_.entry(own).port == port; });
      if ((*fabric.names)[id] == fabric.name && (member.preference.named || !on_another_rail))
        options.push_back({port, cluster_.kind(id), id});
    }
    return options;
  }

  bool missed(AddressId a, AddressId b) const {
    const Probe* probe = find_probe(probes_, a, b);
    return probe != nullptr && probe->result != Reach::kReached;
  }

  // The ranks of one host keep to addresses that reach each other, and all that are in `used`.
  // Returns whether that kept a rank from an address.
  bool draft_host(std::span<const Rank> ranks, size_t rail, const Fabric& fabric,
                  std::set<AddressId> used, Draft& draft) const {
    std::map<uint32_t, Loads> loads;
    bool hindered = false;
    for (const Rank rank : ranks) {
      std::vector<Option> options = options_in(fabric, rank);
      hindered |=
          0 < std::erase_if(options, [&](const Option& option) {
            return std::ranges::any_of(used, [&](AddressId id) { return missed(id, option.id); });
          });
      const uint32_t list = cluster_.ranks[rank].list;
      Loads& load = loads.try_emplace(list, loads_[list]).first->second;
      const std::optional<Option> option = pick(cluster_, rank, rail, std::move(options), load);
      if (!option) {
        draft.odd.push_back(rank);
        continue;
      }
      const auto [rate, distance] =
          merit(cluster_.lists[list], cluster_.row(rank, rail), option->port);
      used.insert(option->id);
      draft.taken.emplace_back(rank, option->id);
      draft.slowest = std::max(draft.slowest, rate);
      draft.rates += rate;
      draft.distances += distance;
      draft.sharing += load[option->port]++;
      draft.kinds += option->kind;
    }
    return hindered;
  }

  // The first rank's choice may be the very port that reaches no other of its host.
  std::set<AddressId> best_start(std::span<const Rank> ranks, size_t rail,
                                 const Fabric& fabric) const {
    Draft best;
    std::set<AddressId> start;
    if (!draft_host(ranks, rail, fabric, {}, best)) return start;
    for (const Option& option : options_in(fabric, ranks[0])) {
      Draft draft;
      draft_host(ranks, rail, fabric, {option.id}, draft);
      if (draft.cost() >= best.cost()) continue;
      best = std::move(draft);
      start = {option.id};
    }
    return start;
  }

  Draft draft_group(const std::vector<Rank>& group, size_t rail, const Fabric& fabric) const {
    Draft draft;
    for (auto first = group.begin(); first != group.end();) {
      const auto last = std::find_if(first, group.end(), [&](Rank rank) {
        return cluster_.ranks[rank].host != cluster_.ranks[*first].host;
      });
      const std::span<const Rank> ranks(&*first, last - first);
      draft_host(ranks, rail, fabric, best_start(ranks, rail, fabric), draft);
      first = last;
    }
    return draft;
  }

  // The fabrics that the most of these ranks are on. Only one that all are on can serve them, and
  // where there is none, a few of the others are enough to tell who is odd.
  std::vector<Fabric> candidates(const std::vector<Rank>& group, size_t rail) const {
    constexpr size_t kMostPartial = 16;
    std::vector<std::pair<size_t, Fabric>> counted;
    for (const auto* names : {&fabrics_.routed, &fabrics_.on_link}) {
      std::map<AddressId, size_t> counts;
      for (const Rank rank : group) {
        std::set<AddressId> own;
        for (size_t index = 0; index < cluster_.list_of(rank).entries.size(); index++) {
          const AddressId id = cluster_.id(cluster_.ranks[rank].list, index);
          if (cluster_.row(rank, rail)[cluster_.entry(id).port] != Preference::kNotAllowed)
            own.insert((*names)[id]);
        }
        for (const AddressId name : own) counts[name]++;
      }
      for (const auto& [name, count] : counts) counted.push_back({count, {names, name}});
    }
    std::ranges::stable_sort(counted, std::greater(),
                             [](const auto& entry) { return entry.first; });
    std::vector<Fabric> fabrics;
    for (const auto& [count, fabric] : counted) {
      if (count == group.size() || fabrics.size() < kMostPartial) fabrics.push_back(fabric);
    }
    return fabrics;
  }

  void place(std::vector<Rank>& group, size_t rail) {
    Draft best{.odd = group, .slowest = INT64_MAX};
    for (const Fabric& fabric : candidates(group, rail)) {
      Draft draft = draft_group(group, rail, fabric);
      if (draft.cost() < best.cost()) best = std::move(draft);
    }
    group.clear();
    Obstacle obstacle{rail, best.odd};
    for (const auto& [rank, id] : best.taken) {
      plan_.assignment[rank].push_back(id);
      loads_[cluster_.owner(id)][cluster_.entry(id).port]++;
      obstacle.fabric.push_back(id);
      group.push_back(rank);
    }
    for (const Rank rank : best.odd) plan_.assignment[rank].clear();
    std::ranges::sort(obstacle.odd);
    if (!best.odd.empty() && !plan_.obstacle) plan_.obstacle = std::move(obstacle);
  }

  const Cluster& cluster_;
  const std::vector<Probe>& probes_;
  const Fabrics fabrics_;
  std::vector<Loads> loads_;  // by list
  PortPlan plan_;
};

}  // namespace

std::vector<std::vector<uint32_t>> likeliest_ports(const Cluster& cluster, uint32_t list) {
  const std::vector<Rank>& sharers = cluster.sharers[list];
  const std::vector<PortList::Port>& ports = cluster.lists[list].ports;
  std::vector<std::vector<uint32_t>> chosen(sharers.size());
  Loads loads(ports.size());
  for (size_t rail = 0; rail < cluster.rails; rail++) {
    for (const Rank rank : in_order_of_choosing(cluster, sharers)) {
      std::vector<uint32_t>& own =
          chosen[std::ranges::lower_bound(sharers, rank) - sharers.begin()];
      if (own.size() < rail) continue;
      std::vector<Option> options;
      for (uint32_t port = 0; port < ports.size(); port++) {
        if (cluster.ranks[rank].preference.named || std::ranges::count(own, port) == 0)
          options.push_back({port, ports[port].kind});
      }
      if (const auto option = pick(cluster, rank, rail, std::move(options), loads)) {
        own.push_back(option->port);
        loads[option->port]++;
      } else {
        own.clear();
      }
    }
  }
  return chosen;
}

Assignment likeliest_assignment(const Cluster& cluster) {
  Assignment assignment(cluster.ranks.size());
  for (uint32_t list = 0; list < cluster.lists.size(); list++) {
    const std::vector<PortList::Entry>& entries = cluster.lists[list].entries;
    const std::vector<std::vector<uint32_t>> chosen = likeliest_ports(cluster, list);
    for (size_t sharer = 0; sharer < chosen.size(); sharer++) {
      for (const uint32_t port : chosen[sharer]) {
        const auto best = std::ranges::find(entries, port, &PortList::Entry::port);
        if (best == entries.end()) throw ParseError("a list of ports lacks a rank's first choice");
        assignment[cluster.sharers[list][sharer]].push_back(
            cluster.id(list, best - entries.begin()));
      }
    }
  }
  return assignment;
}

PortPlan place(const Cluster& cluster, const std::vector<Probe>& probes) {
  return Placer(cluster, probes).run();
}

bool could_improve(const Cluster& cluster, const Assignment& likeliest, const Assignment& got) {
  for (Rank rank = 0; rank < got.size(); rank++) {
    const PortList& list = cluster.list_of(rank);
    for (size_t rail = 0; rail < got[rank].size(); rail++) {
      if (std::ranges::count(got[rank], likeliest[rank][rail]) != 0) continue;
      const std::string& row = cluster.row(rank, rail);
      const auto wanted = merit(list, row, cluster.entry(likeliest[rank][rail]).port);
      for (uint32_t port = 0; port < list.ports.size(); port++) {
        const size_t listed = std::ranges::count(list.entries, port, &PortList::Entry::port);
        if (row[port] == Preference::kNotAllowed || listed >= list.ports[port].address_count)
          continue;
        if (merit(list, row, port) <= wanted ||
            list.ports[port].rate_mbps > cluster.port(got[rank][rail]).rate_mbps)
          return true;
      }
    }
  }
  return false;
}

}  // namespace rdzv::verbs
