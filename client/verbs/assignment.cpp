#include "client/verbs/assignment.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

namespace rdzv::verbs {
namespace {

using namespace fields;

// Sets of ranks that are connected, directly or through others, in the order of their lowest ranks.
std::vector<std::vector<Rank>> connected_groups(const std::vector<Applicant>& ranks) {
  std::vector<Rank> leader(ranks.size());
  const auto find = [&](Rank rank) {
    while (leader[rank] != rank) rank = leader[rank] = leader[leader[rank]];
    return rank;
  };
  if (std::ranges::all_of(ranks, [](const Applicant& rank) { return rank.peers.has_value(); })) {
    std::iota(leader.begin(), leader.end(), 0);
    for (Rank rank = 0; rank < ranks.size(); rank++) {
      for (const Rank peer : ranks[rank].peers.value_or(std::vector<Rank>())) {
        const Rank a = find(rank);
        const Rank b = find(std::min<size_t>(peer, ranks.size() - 1));
        leader[std::max(a, b)] = std::min(a, b);
      }
    }
  }
  std::vector<std::vector<Rank>> groups(ranks.size());
  for (Rank rank = 0; rank < ranks.size(); rank++) groups[find(rank)].push_back(rank);
  std::erase_if(groups, [](const auto& group) { return group.empty(); });
  return groups;
}

// Separate InfiniBand fabrics often have the same subnet prefix and the same LID for their
// managers. A LID that two ports have gives them away.
std::set<std::string> ambiguous_networks(const std::vector<Applicant>& ranks) {
  std::map<std::pair<std::string, uint16_t>, Address> holders;
  std::set<std::string> networks;
  for (const Applicant& rank : ranks) {
    for (const Candidate& candidate : rank.candidates) {
      if (candidate.port.lid == 0) continue;
      const Address gid = gid_of(candidate.port);
      const auto holder =
          holders.emplace(std::pair(candidate.network, candidate.port.lid), gid).first;
      if (holder->second != gid) networks.insert(candidate.network);
    }
  }
  return networks;
}

class Assigner {
 public:
  Assigner(const std::vector<Applicant>& ranks, size_t rails)
      : ranks_(ranks), rails_(rails), ambiguous_(ambiguous_networks(ranks)), taken_(ranks.size()) {}

  std::vector<std::vector<size_t>> run() {
    take_from_lists();
    for (std::vector<Rank>& group : connected_groups(ranks_)) {
      std::erase_if(group, [&](Rank rank) { return ranks_[rank].candidates.empty(); });
      for (size_t rail = 0; rail < rails_ && !group.empty(); rail++) place(group, rail);
    }
    return std::move(taken_);
  }

 private:
  // What ports have in common if they are thought to reach each other.
  using Label = std::string (Assigner::*)(const Candidate&) const;
  // Smaller is better.
  using Cost = std::tuple<int64_t, size_t, size_t>;

  std::string network(const Candidate& candidate) const {
    return ambiguous_.contains(candidate.network) ? "" : candidate.network;
  }

  // Sites cable the same slot of every host to the same rail.
  std::string name(const Candidate& candidate) const {
    return fmt::format("{}:{}", candidate.port.device, candidate.port.port);
  }

  size_t& load(Rank rank, size_t index) {
    return loads_[{ranks_[rank].host, name(ranks_[rank].candidates[index])}];
  }

  void take(Rank rank, size_t index) {
    taken_[rank].push_back(index);
    load(rank, index)++;
  }

  void take_from_lists() {
    std::map<std::string, uint32_t> seen;
    for (Rank rank = 0; rank < ranks_.size(); rank++) {
      const Applicant& applicant = ranks_[rank];
      const uint32_t place = seen[applicant.host]++;
      const size_t local_rank = applicant.local_rank.value_or(place);
      if (!applicant.listed || applicant.candidates.empty()) continue;
      for (size_t rail = 0; rail < rails_; rail++) {
        take(rank, (local_rank * rails_ + rail) % applicant.candidates.size());
      }
    }
  }

  std::vector<size_t> open_to(Rank rank, size_t rail) const {
    if (ranks_[rank].listed) return {taken_[rank][rail]};
    std::vector<size_t> open;
    for (size_t index = 0; index < ranks_[rank].candidates.size(); index++) {
      if (std::ranges::count(taken_[rank], index) == 0) open.push_back(index);
    }
    return open;
  }

  Cost cost(Rank rank, size_t index) {
    const Candidate& candidate = ranks_[rank].candidates[index];
    return {-int64_t{candidate.rate_mbps}, candidate.near ? 0 : 1, load(rank, index)};
  }

  std::optional<size_t> cheapest(Rank rank, size_t rail, Label label, const std::string& value) {
    std::optional<size_t> best;
    for (const size_t index : open_to(rank, rail)) {
      if ((this->*label)(ranks_[rank].candidates[index]) != value) continue;
      if (!best || cost(rank, index) < cost(rank, *best)) best = index;
    }
    return best;
  }

  // The slowest port sets the pace. Nothing if a rank has no port with that label.
  std::optional<Cost> group_cost(const std::vector<Rank>& group, size_t rail, Label label,
                                 const std::string& value) {
    Cost total{INT64_MIN, 0, 0};
    for (const Rank rank : group) {
      const std::optional<size_t> index = cheapest(rank, rail, label, value);
      if (!index) return std::nullopt;
      const auto [slowness, far, busy] = cost(rank, *index);
      total = {std::max(std::get<0>(total), slowness), std::get<1>(total) + far,
               std::get<2>(total) + busy};
    }
    return total;
  }

  // Empty if the group has no such label in common.
  std::string best_common(const std::vector<Rank>& group, size_t rail, Label label) {
    std::string best;
    Cost least{INT64_MAX, 0, 0};
    std::set<std::string> tried{""};
    for (const size_t index : open_to(group[0], rail)) {
      const std::string value = (this->*label)(ranks_[group[0]].candidates[index]);
      if (!tried.insert(value).second) continue;
      const std::optional<Cost> total = group_cost(group, rail, label, value);
      if (total && *total < least) std::tie(best, least) = std::pair(value, *total);
    }
    return best;
  }

  void place(const std::vector<Rank>& group, size_t rail) {
    Label label = &Assigner::network;
    std::string value = best_common(group, rail, label);
    if (value.empty()) value = best_common(group, rail, label = &Assigner::name);
    for (const Rank rank : group) {
      if (ranks_[rank].listed) continue;
      take(rank, cheapest(rank, rail, label, value).value_or(open_to(rank, rail).at(0)));
    }
  }

  const std::vector<Applicant>& ranks_;
  const size_t rails_;
  const std::set<std::string> ambiguous_;
  std::vector<std::vector<size_t>> taken_;
  std::map<std::pair<std::string, std::string>, size_t> loads_;  // by host and port
};

std::string candidate_json(const Candidate& candidate) {
  if (!candidate.usable) return "null";
  return json::object({{"port", verbs::to_json(candidate.port)},
                       {"network", json::string(candidate.network)},
                       {"rate", std::to_string(candidate.rate_mbps)},
                       {"near", boolean(candidate.near)}});
}

Candidate parse_candidate(const json::Value& object) {
  if (object.type == json::Type::kNull) return {.usable = false};
  return {parse_endpoint(required(object, "port")), text(object, "network"),
          static_cast<uint32_t>(number(object, "rate", UINT32_MAX)), flag(object, "near")};
}

}  // namespace

Applicant apply(const std::vector<Choice>& choices, const Wish& wish, const Tuning& tuning,
                const rdzv_job* job) {
  Applicant applicant{.host = local_hostname(),
                      .listed = !wish.devices.empty(),
                      .local_rank = launchers_local_rank(job)};
  for (const Choice& choice : choices) {
    applicant.candidates.push_back(choice.problem.empty()
                                       ? Candidate{port_endpoint(choice, tuning, applicant.host),
                                                   network_of(choice), choice.port->rate_mbps,
                                                   choice.port->near}
                                       : Candidate{.usable = false});
  }
  return applicant;
}

std::vector<std::vector<size_t>> assign_ports(const std::vector<Applicant>& ranks, size_t rails) {
  return Assigner(ranks, rails).run();
}

Members to_members(const Applicant& applicant) {
  Members members{{"host", json::string(applicant.host)},
                  {"candidates",
                   array_of(applicant.candidates,
                            [](const Candidate& candidate) { return candidate_json(candidate); })},
                  {"listed", boolean(applicant.listed)}};
  if (applicant.local_rank)
    members.emplace_back("local_rank", std::to_string(*applicant.local_rank));
  if (applicant.peers) members.emplace_back("peers", json::numbers(*applicant.peers));
  return members;
}

Applicant parse_applicant(const json::Value& object) {
  Applicant applicant{.host = printable(text(object, "host")), .listed = flag(object, "listed")};
  for (const json::Value& candidate : required(object, "candidates").children) {
    applicant.candidates.push_back(parse_candidate(candidate));
  }
  if (member(object, "local_rank") != nullptr)
    applicant.local_rank = number(object, "local_rank", UINT32_MAX);
  if (const json::Value* peers = member(object, "peers")) {
    std::vector<Rank>& list = applicant.peers.emplace();
    for (const json::Value& peer : peers->children)
      list.push_back(parse_number(peer.raw, UINT32_MAX));
  }
  return applicant;
}

}  // namespace rdzv::verbs
