#include "client/verbs/choice/explanation.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "client/verbs/compare.hpp"
#include "client/verbs/queue_pair.hpp"

namespace rdzv::verbs {
namespace {

std::string subnet_of(const Endpoint& endpoint) {
  Address prefix = gid_of(endpoint);
  std::fill(prefix.ip.begin() + 8, prefix.ip.end(), 0);
  return prefix.host();
}

std::string cause_of_silence(const Endpoint& a, const Endpoint& b) {
  if (a.link == RDZV_VERBS_ROCE_V1) return "RoCE v1 is not routed. Are the ports in one VLAN?";
  if (a.link == RDZV_VERBS_ROCE_V2) {
    return "Is there a route between them, and is UDP port 4791 open? A traffic class that the "
           "switches drop does this too";
  }
  if (subnet_of(a) == subnet_of(b))
    return "Are they cabled to one fabric, and has its subnet manager routed them? Try ibtracert";
  return fmt::format(
      "They are in different InfiniBand subnets, {} and {}. Place the job within one", subnet_of(a),
      subnet_of(b));
}

const char* short_cause(Reach result) {
  switch (result) {
    case Reach::kIncompatible: return "they differ in link layer, address family or partition";
    case Reach::kNoProbe: return "one of them could not make the UD queue pair that probes it";
    case Reach::kTableFull:
    case Reach::kUnresolved: return "the address does not resolve";
    case Reach::kRefused: return "the kernel refuses the address, as it does if there is no route";
    case Reach::kUntried: return "time ran out before they were tried";
    default: return "datagrams get no answer";
  }
}

// What failed between that address and the others, preferring those of another host.
const Probe* best_evidence(const Cluster& cluster, const std::vector<Probe>& probes,
                           const std::function<bool(AddressId)>& is_ours,
                           const std::function<bool(AddressId)>& is_theirs) {
  const Probe* best = nullptr;
  std::tuple<bool, bool, uint32_t, int> strongest;
  for (const Probe& probe : probes) {
    if (probe.result == Reach::kReached) continue;
    for (const auto& [ours, theirs] :
         {probe.pair, AddressPair(probe.pair.second, probe.pair.first)}) {
      if (!is_ours(ours)) continue;
      const std::tuple strength(is_theirs(theirs), cluster.host(ours) != cluster.host(theirs),
                                cluster.port(ours).rate_mbps, -int{cluster.kind(ours)});
      if (best != nullptr && strength <= strongest) continue;
      best = &probe;
      strongest = strength;
    }
  }
  return best;
}

std::string hosts_of(const Cluster& cluster, const std::vector<Rank>& ranks) {
  constexpr size_t kMost = 4;
  std::vector<std::string> hosts;
  for (const Rank rank : ranks) {
    const std::string& host = cluster.list_of(rank).host;
    if (hosts.size() <= kMost && std::ranges::count(hosts, host) == 0)
      hosts.push_back(hosts.size() == kMost ? "..." : host);
  }
  return fmt::to_string(fmt::join(hosts, ", "));
}

std::string failure_of(const Cluster& cluster, const std::vector<Probe>& probes,
                       const Obstacle& obstacle) {
  const Rank rank = obstacle.odd[0];
  const auto is_ours = [&](AddressId id) {
    return cluster.owner(id) == cluster.ranks[rank].list &&
           cluster.row(rank, obstacle.rail)[cluster.entry(id).port] != Preference::kNotAllowed;
  };
  const std::set<AddressId> theirs(obstacle.fabric.begin(), obstacle.fabric.end());
  const Probe* probe =
      best_evidence(cluster, probes, is_ours, [&](AddressId id) { return theirs.contains(id); });
  // Addresses that are not alike are not even tried.
  std::optional<AddressId> unlike;
  for (AddressId id = 0; id < cluster.address_count() && !theirs.empty(); id++) {
    if (!is_ours(id)) continue;
    if (are_alike(cluster.entry(id), cluster.entry(obstacle.fabric[0]))) {
      unlike.reset();
      break;
    }
    unlike = unlike.value_or(id);
  }
  if (unlike) {
    return describe_failure(cluster.endpoint(*unlike), cluster.endpoint(obstacle.fabric[0]),
                            Reach::kIncompatible);
  }
  // The odd ranks may reach each other, and so may all that this one tried.
  if (probe == nullptr) {
    const auto any = [](AddressId) { return true; };
    probe = best_evidence(
        cluster, probes, [&](AddressId id) { return theirs.contains(id); }, any);
  }
  if (probe == nullptr) return "its other ports are on other rails";
  AddressPair pair = probe->pair;
  if (!is_ours(pair.first)) std::swap(pair.first, pair.second);
  return describe_failure(cluster.endpoint(pair.first), cluster.endpoint(pair.second),
                          probe->result);
}

std::string why_not(const Cluster& cluster, const std::vector<Probe>& probes, Rank rank,
                    uint32_t port) {
  const uint32_t list = cluster.ranks[rank].list;
  const auto is_ours = [&](AddressId id) {
    return cluster.owner(id) == list && cluster.entry(id).port == port;
  };
  const Probe* probe = best_evidence(cluster, probes, is_ours, [&](AddressId id) {
    return cluster.port(id).rate_mbps >= cluster.lists[list].ports[port].rate_mbps;
  });
  if (probe == nullptr) return "not every peer has a port that it reaches";
  const AddressId other = is_ours(probe->pair.first) ? probe->pair.second : probe->pair.first;
  return fmt::format("it does not reach {}, as {}", location(cluster.endpoint(other)),
                     short_cause(probe->result));
}

}  // namespace

const char* const kHowNotToProbe =
    "To connect without this test, set RDMA_RENDEZVOUS_PROBE=0 or turn the option probe off "
    "(RDZV_VERBS_NO_PROBE)";

std::string describe_failure(const Endpoint& a, const Endpoint& b, Reach result) {
  if (result == Reach::kIncompatible) {
    if (const std::optional<Error> mismatch = compare_pair(b, a)) return mismatch->message;
  }
  std::string advice;
  if (result == Reach::kSilent) advice = cause_of_silence(a, b);
  if (result == Reach::kUntried) advice = "Raise the timeout";
  if (result == Reach::kRefused) advice = "Check the routes of both interfaces";
  if (result == Reach::kUnresolved && std::string_view(a.host) == b.host) {
    advice =
        "Two ports of one host need IPv4, and the sysctls accept_local=1, arp_ignore=1 and "
        "rp_filter=2";
  } else if (result == Reach::kUnresolved || result == Reach::kTableFull) {
    advice = resolving_advice(b, result == Reach::kTableFull);
  }
  return fmt::format("{} and {} do not reach each other: {}{}{}", location(a), location(b),
                     short_cause(result), advice.empty() ? "" : ". ", advice);
}

std::string describe_obstacle(const Cluster& cluster, const std::vector<Probe>& probes,
                              const Obstacle& obstacle) {
  const PortList& list = cluster.list_of(obstacle.odd[0]);
  std::string text = failure_of(cluster, probes, obstacle);
  const auto add = [&](const std::string& sentence) {
    text += (text.ends_with('?') ? " " : ". ") + sentence;
  };
  if (!list.unusable.empty()) add(fmt::format("On {}, {}", list.host, list.unusable));
  // With two hosts, either may be the odd one.
  if (!obstacle.fabric.empty()) {
    const PortList& other = cluster.lists[cluster.owner(obstacle.fabric[0])];
    if (!other.unusable.empty() && other.unusable != list.unusable)
      add(fmt::format("On {}, {}", other.host, other.unusable));
  }
  add(kHowNotToProbe);
  return text;
}

Error explain(const Cluster& cluster, const std::vector<Probe>& probes, const Obstacle& obstacle) {
  return {RDZV_MISMATCH,
          fmt::format("no port of {} ({}) reaches the others{}: {}", RankSet(obstacle.odd).text(),
                      hosts_of(cluster, obstacle.odd),
                      cluster.rails == 1 ? "" : fmt::format(" on rail {}", obstacle.rail),
                      describe_obstacle(cluster, probes, obstacle)),
          obstacle.odd};
}

std::string why_taken(const HostPorts& ports, const Port& taken, uint32_t position) {
  const std::string name =
      taken.rate_mbps == 0 ? port_name(taken)
                           : fmt::format("{} ({})", port_name(taken), format_rate(taken.rate_mbps));
  if (!ports.spec().devices.empty())
    return fmt::format("{} is named by {}", name, ports.spec().device_source);
  const unsigned distance = ports.distance(taken, position);
  const Gpu* gpu = ports.gpu(position);
  if (gpu == nullptr) {
    return fmt::format("{} is {} this process's CPUs", name,
                       distance == kOtherNode ? "on another NUMA node than" : "near");
  }
  const char* relation = distance < kSameRootComplex ? "beside"
                         : distance < kOtherNode     ? "on the NUMA node of"
                                                     : "on another NUMA node than";
  return fmt::format("{} is {} GPU {}", name, relation, gpu->address);
}

std::string passed_over(const Cluster& cluster, const std::vector<Probe>& probes,
                        const HostPorts& ports, Rank rank, const std::vector<AddressId>& own,
                        size_t rail) {
  if (cluster.ranks[rank].preference.named) return "";
  const uint32_t position = cluster.ranks[rank].position;
  const PortList& list = cluster.list_of(rank);
  const auto merit = [&](const Port& port) {
    return std::pair(-int64_t{port.rate_mbps}, ports.distance(port, position));
  };
  const auto taken = merit(*ports.find(cluster.endpoint(own[rail]))->port);
  std::vector<const Port*> better;
  for (const Port& port : ports.all()) {
    const bool on_a_rail = std::ranges::any_of(own, [&](AddressId id) {
      return cluster.port(id).device == port.device && cluster.port(id).number == port.number;
    });
    // A port that is down may not tell its rate.
    const bool nearer_and_down = port.state != IBV_PORT_ACTIVE && merit(port).second < taken.second;
    if (!on_a_rail && (merit(port) < taken || nearer_and_down)) better.push_back(&port);
  }
  std::ranges::stable_sort(better, {}, [&](const Port* port) { return merit(*port); });
  if (better.empty()) return "";
  // The best one's reason is given, since a host's ports mostly fail alike.
  const Port& best = *better[0];
  const auto listed = std::ranges::find_if(list.ports, [&](const PortList::Port& entry) {
    return entry.device == best.device && entry.number == best.number;
  });
  std::vector<std::string> rest;
  for (size_t i = 1; i < better.size(); i++) rest.push_back(port_name(*better[i]));
  return fmt::format("{} ({}) was passed over{}: {}", port_name(best), format_rate(best.rate_mbps),
                     rest.empty() ? "" : fmt::format(" (as were {})", fmt::join(rest, ", ")),
                     listed == list.ports.end()
                         ? choose_gid(best, ports.spec()).problem
                         : why_not(cluster, probes, rank, listed - list.ports.begin()));
}

std::string why_chosen(const Cluster& cluster, const std::vector<Probe>& probes,
                       const HostPorts& ports, Rank rank, const std::vector<AddressId>& own,
                       size_t rail, bool probed) {
  std::string why = why_taken(ports, *ports.find(cluster.endpoint(own[rail]))->port,
                              cluster.ranks[rank].position);
  if (cluster.ranks.size() > 1)
    why += probed ? ", and probing found its peers within reach" : ", and probing is off";
  if (cluster.ranks[rank].preference.named) return why;
  const std::string others = passed_over(cluster, probes, ports, rank, own, rail);
  return fmt::format("{}; {}", why, others.empty() ? "no other port is faster or nearer" : others);
}

bool leaves_faster_idle(const Cluster& cluster, Rank rank, const std::vector<AddressId>& own) {
  if (own.empty() || cluster.ranks[rank].preference.named) return false;
  const PortList& list = cluster.list_of(rank);
  uint32_t slowest = UINT32_MAX;
  for (const AddressId id : own) slowest = std::min(slowest, cluster.port(id).rate_mbps);
  for (uint32_t port = 0; port < list.ports.size(); port++) {
    const auto is_it = [&](AddressId id) { return cluster.entry(id).port == port; };
    if (list.ports[port].rate_mbps > slowest && std::ranges::none_of(own, is_it)) return true;
  }
  return list.idle_rate_mbps > slowest;
}

}  // namespace rdzv::verbs
