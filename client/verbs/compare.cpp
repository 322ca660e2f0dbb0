#include "client/verbs/compare.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "common/text.hpp"

namespace rdzv::verbs {
namespace {

bool is_infiniband(const Endpoint& endpoint) { return endpoint.link == RDZV_VERBS_INFINIBAND; }

bool is_limited(const Endpoint& endpoint) {
  return endpoint.pkey != 0 && !is_full_member(endpoint.pkey);
}

constexpr const char* kLimitedRemedy =
    "and limited members cannot talk to each other. Choose another partition with "
    "RDMA_RENDEZVOUS_PKEY, or have the subnet manager make the ports full members";

// Something that connected endpoints must share. An empty value is not known, and suits any.
struct Trait {
  const char* name;
  std::string (*of)(const Endpoint&);
  const char* remedy;
};

constexpr std::array kTraits{
    Trait{"link layer",
          [](const Endpoint& e) -> std::string {
            return is_infiniband(e) ? "InfiniBand" : "Ethernet";
          },
          "Choose devices on one fabric with RDMA_RENDEZVOUS_DEVICE"},
    Trait{"RoCE version", [](const Endpoint& e) -> std::string { return link_name(e.link); },
          "Choose GIDs of one version with RDMA_RENDEZVOUS_GID_INDEX"},
    Trait{"address family",
          [](const Endpoint& e) -> std::string {
            if (is_infiniband(e)) return "a LID";
            return gid_of(e).is_v4() ? "IPv4" : "IPv6";
          },
          "Give every interface an address in one network, and name that network in "
          "RDMA_RENDEZVOUS_GID_SUBNET"},
    Trait{"partition",
          [](const Endpoint& e) -> std::string {
            return e.pkey == 0 ? "" : fmt::format("key {:#06x}", e.pkey | 0x8000);
          },
          "Name a partition that all ports are in with RDMA_RENDEZVOUS_PKEY"},
};

// A defect that makes an endpoint unreachable from anywhere.
struct Defect {
  bool (*in)(const Endpoint&);
  const char* text;
};

constexpr std::array kDefects{
    Defect{[](const Endpoint& e) { return is_infiniband(e) && e.lid == 0; },
           "LID 0 on InfiniBand, so no subnet manager has configured the port. Is opensm running "
           "on the fabric?"},
    Defect{[](const Endpoint& e) { return !is_infiniband(e) && gid_of(e) == Address{}; },
           "no GID, which RoCE needs"},
};

// "ranks 2-3 (node2 rxe0:1 fd77::2, ...)".
std::string name_ranks(const std::vector<Rank>& ranks,
                       const std::vector<const Endpoint*>& by_rank) {
  const std::string first = location(*by_rank[ranks[0]]);
  const bool more = std::any_of(ranks.begin(), ranks.end(),
                                [&](Rank rank) { return location(*by_rank[rank]) != first; });
  return fmt::format("{} ({}{})", RankSet(ranks).text(), first, more ? ", ..." : "");
}

template <class Predicate>
std::vector<Rank> ranks_where(const std::vector<const Endpoint*>& by_rank, Predicate matches) {
  std::vector<Rank> ranks;
  for (Rank rank = 0; rank < by_rank.size(); rank++) {
    if (by_rank[rank] != nullptr && matches(*by_rank[rank])) ranks.push_back(rank);
  }
  return ranks;
}

}  // namespace

std::optional<Error> compare_pair(const Endpoint& local, const Endpoint& remote) {
  for (const Trait& trait : kTraits) {
    const std::string ours = trait.of(local);
    const std::string theirs = trait.of(remote);
    if (ours == theirs || ours.empty() || theirs.empty()) continue;
    return Error(RDZV_MISMATCH,
                 fmt::format("the {} differs: {} uses {}, but {} uses {}. {}", trait.name,
                             location(remote), theirs, location(local), ours, trait.remedy));
  }
  for (const Defect& defect : kDefects) {
    for (const Endpoint* endpoint : {&local, &remote}) {
      if (!defect.in(*endpoint)) continue;
      return Error(RDZV_MISMATCH, fmt::format("the {} endpoint ({}) has {}",
                                              endpoint == &local ? "local" : "remote",
                                              location(*endpoint), defect.text));
    }
  }
  if (!is_limited(local) || !is_limited(remote)) return std::nullopt;
  return Error(RDZV_MISMATCH,
               fmt::format("{} and {} both have the limited partition key {:#06x}, {}",
                           location(local), location(remote), local.pkey, kLimitedRemedy));
}

std::optional<Error> compare_ranks(const std::vector<const Endpoint*>& by_rank) {
  const std::vector<Rank> all = ranks_where(by_rank, [](const Endpoint&) { return true; });
  if (all.empty()) return std::nullopt;
  for (const Trait& trait : kTraits) {
    std::map<std::string, std::vector<Rank>> by_value;
    for (const Rank rank : all) by_value[trait.of(*by_rank[rank])].push_back(rank);
    by_value.erase("");
    if (by_value.size() < 2) continue;
    std::vector<std::vector<Rank>> groups;
    groups.reserve(by_value.size());
    for (auto& entry : by_value) groups.push_back(std::move(entry.second));
    std::ranges::sort(groups, [](const auto& a, const auto& b) {
      return a.size() != b.size() ? a.size() > b.size() : a[0] < b[0];
    });
    std::vector<Rank> odd;
    for (size_t i = 1; i < groups.size(); i++)
      odd.insert(odd.end(), groups[i].begin(), groups[i].end());
    const auto group = [&](const std::vector<Rank>& ranks) {
      return fmt::format("{} {} {}", name_ranks(ranks, by_rank), ranks.size() == 1 ? "uses" : "use",
                         trait.of(*by_rank[ranks[0]]));
    };
    return Error(RDZV_MISMATCH,
                 fmt::format("the {} differs: {}{}, but {}. {}", trait.name, group(groups[1]),
                             groups.size() > 2 ? " (and others differ too)" : "", group(groups[0]),
                             trait.remedy),
                 odd);
  }
  for (const Defect& defect : kDefects) {
    const std::vector<Rank> ranks = ranks_where(by_rank, defect.in);
    if (ranks.empty()) continue;
    return Error(RDZV_MISMATCH,
                 fmt::format("{} {} {}", name_ranks(ranks, by_rank),
                             ranks.size() == 1 ? "has" : "have", defect.text),
                 ranks);
  }
  // One full member makes it a server with its clients, which works.
  if (all.size() == 1 || ranks_where(by_rank, is_limited) != all) return std::nullopt;
  return Error(RDZV_MISMATCH,
               fmt::format("{} all have the limited partition key {:#06x}, {}",
                           name_ranks(all, by_rank), by_rank[all[0]]->pkey, kLimitedRemedy),
               all);
}

}  // namespace rdzv::verbs
