#include "client/verbs/choice/selection.hpp"

#include <fstream>
#include <set>

#include "client/verbs/choice/explanation.hpp"
#include "client/verbs/choice/messages.hpp"
#include "client/verbs/compare.hpp"

namespace rdzv::verbs {
namespace {

constexpr const char* kNothing = "0";

// Every rank gets every profile, so a longer list is left out, and counts as all ranks.
size_t most_peers_in_profile(uint32_t size) { return std::max<size_t>(64, 100'000 / size); }

// Containers on different machines may have one name.
std::string host_identity() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return local_hostname() + " " + boot;
}

RankProfile profile_of(const Selection::Request& request, uint32_t size) {
  RankProfile profile{.host_key = host_key_of(host_identity()),
                      .list_key = list_key_of({}),
                      .names_peers = request.peers.has_value(),
                      .probe = request.tuning.probe,
                      .shape = request.shape};
  if (request.peers && request.peers->size() <= most_peers_in_profile(size))
    profile.peers = request.peers;
  if (request.ports == nullptr) return profile;
  profile.list_key =
      list_key_of(request.ports->list([](uint32_t, bool, AddressKind) { return true; }));
  profile.preference = request.ports->preference(request.position, request.shape.rails);
  return profile;
}

std::string shape_text(const Shape& shape) {
  return fmt::format("rails {}, queue_pairs {} and {}", shape.rails, shape.queue_pairs,
                     shape.prove ? "prove" : "no prove");
}

std::vector<AddressPair> pairs_in(const std::vector<Probe>& probes) {
  std::vector<AddressPair> pairs;
  pairs.reserve(probes.size());
  for (const Probe& probe : probes) pairs.push_back(probe.pair);
  return pairs;
}

}  // namespace

Selection::Request Selection::Request::of(const rdzv_job* job, const rdzv_verbs_options& options) {
  Request request{.tuning = read_tuning(options),
                  .shape = read_shape(options),
                  .position = launchers_local_rank(job),
                  .patience = patience_in(job)};
  if (options.peers == nullptr && options.peer_count != 0)
    throw Error(RDZV_INVALID_ARGUMENT, "peer_count is set, but peers is NULL");
  if (options.peers == nullptr) return request;
  const std::set<Rank> peers(options.peers, options.peers + options.peer_count);
  if (const uint32_t size = rdzv_job_size(job); !peers.empty() && *peers.rbegin() >= size) {
    throw Error(RDZV_INVALID_RANK, fmt::format("the peer {} is not among the job's ranks, 0 to {}",
                                               *peers.rbegin(), size - 1));
  }
  request.peers.emplace(peers.begin(), peers.end());
  return request;
}

Selection::Selection(Collective& collective, Request request)
    : collective_(collective), request_(std::move(request)) {
  std::string mine;
  collective_.attempt([&] {
    if (request_.ports != nullptr && !request_.may_go_without)
      request_.ports->require(request_.position, request_.shape.rails);
    mine = collective_.marked(to_members(profile_of(request_, collective_.size())));
  });
  std::vector<Shape> shapes;
  collective_.tell_all(mine, [&](Rank, const json::Value& message) {
    RankProfile profile = parse_profile(message, collective_.size());
    shapes.push_back(profile.shape);
    names_peers_.push_back(profile.names_peers);
    probing_ = probing_ && profile.probe;
    cluster_.add_rank(profile.host_key, profile.list_key, std::move(profile.preference),
                      std::move(profile.peers));
  });
  compare_shapes(shapes);
  cluster_.rails = request_.shape.rails;
}

// Names the ranks whose shape is not the most common one.
void Selection::compare_shapes(const std::vector<Shape>& shapes) const {
  if (std::ranges::count(shapes, shapes[0]) == std::ssize(shapes)) return;
  std::map<std::string, size_t> counts;
  for (const Shape& shape : shapes) counts[shape_text(shape)]++;
  const auto usual =
      std::ranges::max_element(shapes, {}, [&](const Shape& s) { return counts[shape_text(s)]; });
  std::vector<Rank> odd;
  for (Rank rank = 0; rank < shapes.size(); rank++) {
    if (shapes[rank] != *usual) odd.push_back(rank);
  }
  collective_.refuse(
      {RDZV_MISMATCH,
       fmt::format(
           "the options differ: rank {} has {}, but rank {} has {}. Give every rank the same",
           odd[0], shape_text(shapes[odd[0]]), usual - shapes.begin(), shape_text(*usual)),
       odd});
}

bool Selection::lists_ports() const {
  const Rank rank = collective_.rank();
  return request_.ports != nullptr && cluster_.sharers[cluster_.ranks[rank].list][0] == rank;
}

PortList Selection::own_list(bool every_address) const {
  const HostPorts& ports = *request_.ports;
  if (every_address) return ports.full_list(cluster_.best_kinds());
  std::set<uint32_t> likely;
  for (const auto& own : likeliest_ports(cluster_, cluster_.ranks[collective_.rank()].list))
    likely.insert(own.begin(), own.end());
  return ports.list(
      [&](uint32_t port, bool best, AddressKind) { return best && likely.contains(port); });
}

void Selection::exchange_lists(bool every_address) {
  const Cluster::Member& me = cluster_.ranks[collective_.rank()];
  std::string mine = kNothing;
  collective_.attempt([&] {
    if (request_.ports != nullptr && !request_.may_go_without)
      request_.ports->require(me.position, cluster_.rails);
    if (!lists_ports()) return;
    cluster_.lists[me.list] =
        request_.ports->list([](uint32_t, bool, AddressKind) { return false; });
    PortList list = own_list(every_address);
    if (every_address || (probing_ && cluster_.ranks.size() > 1)) {
      if (!prober_) prober_.emplace(request_.tuning);
      try {
        prober_->open(*request_.ports, list);
      } catch (const Error&) {
        if (!request_.may_go_without) throw;
      }
    }
    mine = to_json(list);
  });
  collective_.tell_all(mine, [&](Rank rank, const json::Value& message) {
    if (message.type == json::Type::kArray)
      cluster_.lists[cluster_.ranks[rank].list] = parse_port_list(message);
  });
  cluster_.number_addresses();
  listed_ = true;
  if (every_address) return;
  // A rank that may go without, and whose entry of a list is of no use, has no ports from now on.
  for (uint32_t list = 0; list < cluster_.lists.size(); list++) {
    const std::vector<std::vector<uint32_t>> chosen = likeliest_ports(cluster_, list);
    for (size_t sharer = 0; sharer < chosen.size(); sharer++) {
      if (chosen[sharer].empty())
        cluster_.ranks[cluster_.sharers[list][sharer]].preference.rows.clear();
    }
  }
}

// A character for each end of a pair that is in this rank's list, or nothing if all was reached.
std::string Selection::probe_own(const std::vector<AddressPair>& pairs,
                                 const Prober::Effort& effort) {
  const uint32_t list = cluster_.ranks[collective_.rank()].list;
  std::vector<Prober::Path> paths;
  for (const auto& [a, b] : pairs) {
    if (cluster_.owner(a) == list) paths.push_back({cluster_.endpoint(a), cluster_.endpoint(b)});
    if (cluster_.owner(b) == list) paths.push_back({cluster_.endpoint(b), cluster_.endpoint(a)});
  }
  std::string results;
  if (prober_) {
    for (const Reach result : prober_->probe(paths, effort)) results += static_cast<char>(result);
  }
  if (results.find_first_not_of(static_cast<char>(Reach::kReached)) == std::string::npos) return "";
  return results;
}

// Of the pairs that this assignment uses, or else of all. Returns whether all were reached.
//
// One end's round trip is enough. Each end answers until all have reported, so however late one of
// them starts, it finds the other there.
bool Selection::exchange_results(const Assignment* likeliest) {
  const auto pairs = [&](std::optional<uint32_t> host) {
    return likeliest != nullptr ? pairs_of(cluster_, *likeliest, host) : all_pairs(cluster_, host);
  };
  std::string mine = kNothing;
  collective_.attempt([&] {
    if (!lists_ports()) return;
    const std::string results =
        probe_own(pairs(cluster_.ranks[collective_.rank()].host),
                  likeliest != nullptr ? Prober::Effort::brief(request_.patience)
                                       : Prober::Effort::full(request_.tuning, request_.patience));
    if (!results.empty()) mine = json::string(results);
  });
  std::vector<std::string> reports(cluster_.lists.size());
  bool all_reached = true;
  const auto exchange = [&] {
    collective_.tell_all(mine, [&](Rank rank, const json::Value& message) {
      if (message.type != json::Type::kString) return;
      reports[cluster_.ranks[rank].list] = message.string;
      all_reached = false;
    });
  };
  prober_ ? prober_->answer_during(exchange) : exchange();
  probes_.clear();
  if (all_reached && likeliest != nullptr) return true;

  std::vector<size_t> read(reports.size());
  const auto next_result = [&](AddressId id) {
    const std::string& report = reports[cluster_.owner(id)];
    return report.empty() ? Reach::kReached
                          : static_cast<Reach>(report.at(read[cluster_.owner(id)]++));
  };
  for (const AddressPair& pair : pairs({})) {
    const Reach first = next_result(pair.first);
    probes_.push_back({pair, std::min(first, next_result(pair.second))});
  }
  return std::ranges::all_of(probes_, [](const Probe& p) { return p.result == Reach::kReached; });
}

// With probing off, ports count as reaching each other unless they cannot possibly.
bool Selection::assume_results(const Assignment& assignment) {
  bool any = false;
  for (const AddressPair& pair : pairs_of(cluster_, assignment)) {
    const PortList::Entry& a = cluster_.entry(pair.first);
    const PortList::Entry& b = cluster_.entry(pair.second);
    const bool plain =
        are_alike(a, b) && a.pkey == b.pkey && (a.pkey == 0 || is_full_member(a.pkey));
    const bool unlike =
        !plain && compare_pair(cluster_.endpoint(pair.first), cluster_.endpoint(pair.second));
    probes_.push_back({pair, unlike ? Reach::kIncompatible : Reach::kReached});
    any = any || unlike;
  }
  return !any;
}

PortPlan Selection::plan() {
  exchange_lists(false);
  const Assignment likeliest = likeliest_assignment(cluster_);
  if (cluster_.ranks.size() == 1) return {likeliest};
  if (!probing_) return assume_results(likeliest) ? PortPlan{likeliest} : place(cluster_, probes_);
  if (exchange_results(&likeliest)) return {likeliest};
  if (std::ranges::includes(pairs_in(probes_), all_pairs(cluster_))) {
    PortPlan first = place(cluster_, probes_);
    if (!first.obstacle && !could_improve(cluster_, likeliest, first.assignment)) return first;
  }
  probe_every_address();
  return place(cluster_, probes_);
}

Choice Selection::choice_of(AddressId id) const {
  const Choice* choice = request_.ports->find(cluster_.endpoint(id));
  if (choice == nullptr) throw ParseError("this rank was given a port that it does not have");
  return *choice;
}

std::vector<Chosen> Selection::describe(const std::vector<AddressId>& own) const {
  const Rank rank = collective_.rank();
  std::vector<Chosen> rails;
  rails.reserve(own.size());
  for (size_t rail = 0; rail < own.size(); rail++) {
    rails.push_back({choice_of(own[rail]),
                     why_chosen(cluster_, probes_, *request_.ports, rank, own, rail, probing_)});
  }
  return rails;
}

std::string Selection::warning(const Assignment& assignment) const {
  std::vector<Rank> slowed;
  for (Rank rank = 0; rank < assignment.size(); rank++) {
    if (leaves_faster_idle(cluster_, rank, assignment[rank])) slowed.push_back(rank);
  }
  if (slowed.empty() || slowed[0] != collective_.rank()) return "";
  const std::vector<AddressId>& own = assignment[slowed[0]];
  const auto slowest =
      std::ranges::min_element(own, {}, [&](AddressId id) { return cluster_.port(id).rate_mbps; });
  return fmt::format(
      "{} {} slower RDMA ports than there are. Rank {} uses {} ({}), since {}",
      RankSet(slowed).text(), slowed.size() == 1 ? "uses" : "use", slowed[0],
      location(cluster_.endpoint(*slowest)), format_rate(cluster_.port(*slowest).rate_mbps),
      passed_over(cluster_, probes_, *request_.ports, slowed[0], own, slowest - own.begin()));
}

std::vector<Chosen> Selection::choose_for(rdzv_job* job) {
  Outcome outcome = choose();
  if (outcome.refusal) collective_.refuse(*outcome.refusal);
  if (!outcome.warning.empty()) rdzv_job_warn(job, outcome.warning.c_str());
  return std::move(outcome.rails);
}

Selection::Outcome Selection::choose() {
  const PortPlan chosen = plan();
  const Assignment likeliest = likeliest_assignment(cluster_);
  Outcome outcome{.all_as_likeliest = chosen.assignment == likeliest};
  if (chosen.obstacle) outcome.refusal = explain(cluster_, probes_, *chosen.obstacle);
  collective_.attempt([&] {
    for (const AddressId id : likeliest[collective_.rank()])
      outcome.likeliest.push_back(choice_of(id));
    outcome.rails = describe(chosen.assignment[collective_.rank()]);
    if (!chosen.obstacle) outcome.warning = warning(chosen.assignment);
  });
  prober_.reset();
  return outcome;
}

void Selection::probe_every_address() {
  exchange_lists(true);
  exchange_results(nullptr);
  surveyed_ = true;
}

std::vector<std::pair<Choice, AddressId>> Selection::survey() {
  // Only the first lists tell which kinds of address are needed.
  if (!listed_) exchange_lists(false);
  if (!surveyed_) probe_every_address();
  prober_.reset();
  std::vector<std::pair<Choice, AddressId>> own;
  if (request_.ports == nullptr) return own;
  const std::vector<AddressId> fabrics = find_fabrics(cluster_, probes_).routed;
  const uint32_t list = cluster_.ranks[collective_.rank()].list;
  for (size_t index = 0; index < cluster_.lists[list].entries.size(); index++) {
    const AddressId id = cluster_.id(list, index);
    own.emplace_back(choice_of(id), fabrics[id]);
  }
  return own;
}

}  // namespace rdzv::verbs
