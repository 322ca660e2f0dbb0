#include "client/verbs/by_name/dial.hpp"

#include "client/verbs/choice/explanation.hpp"
#include "client/verbs/choice/messages.hpp"

namespace rdzv::verbs {
namespace {

using rdma_rendezvous::detail::call;

// The two are ranks of a cluster, so that they are placed as a job's would be.
constexpr Rank kListener = 0;
constexpr Rank kDialer = 1;

class Dialer {
 public:
  Dialer(rdzv_store* store, const char* name, Side side, Listener* own)
      : store_(store), name_(name), side_(std::move(side)), own_(own), prober_(side_.tuning()) {}

  Peer run() {
    session_ = request(R"({"ask":"likeliest"})");
    const std::string process = session_.peer();
    const Assignment assignment = choose();
    Peer peer = side_.make_peer(
        *side_.ports().find(cluster_.endpoint(assignment[kDialer][0])),
        why_chosen(cluster_, probes_, side_.ports(), kDialer, assignment[kDialer], 0, probing_));
    std::string offer = peer.offer();
    offer.insert(2,
                 fmt::format(R"("to":{},)", to_json(cluster_.endpoint(assignment[kListener][0]))));
    peer.connection = request(offer);
    session_ = rdma_rendezvous::Connection(nullptr);
    try {
      peer.connect_to(endpoints_from_json(peer.connection.value().data));
    } catch (const Error& error) {
      peer.connection.close(error.message);
      throw;
    }
    peer.connection.confirm();
    // If the other dials this one too, that began before it first replied, and must not be left.
    while (own_ != nullptr && (own_->answer(), own_->is_dialled_by(process)))
      own_->wait(Listener::kLookAgain);
    return peer;
  }

 private:
  // Returns once the listener has replied.
  rdma_rendezvous::Connection request(const std::string& payload) {
    rdzv_connection* made = nullptr;
    call(rdzv_store_start_connect, store_, name_, json_value(payload), 0, &made);
    rdma_rendezvous::Connection connection(made);
    const auto pause = std::chrono::duration_cast<std::chrono::milliseconds>(Listener::kLookAgain);
    while (!connection.wait_for(RDZV_REPLIED, own_ != nullptr ? 0ms : pause)) {
      // Or this would wait for the next one to listen under that name.
      if (session_.get() != nullptr && session_.gone())
        throw Error(RDZV_PEER_FAILED, session_.peer() + " has gone");
      if (own_ == nullptr) continue;
      own_->answer();
      if (!connection.wait_for(RDZV_REPLIED, {})) own_->wait(Listener::kLookAgain);
    }
    return connection;
  }

  void set_lists(const std::string& reply, PortList own) {
    try {
      const json::Value theirs = json::parse(reply);
      RankProfile profile = parse_profile(theirs, 2);
      probing_ = side_.tuning().probe && profile.probe;
      if (probing_) prober_.open(side_.ports(), own);
      cluster_ = {};
      cluster_.add_rank("listener", "", std::move(profile.preference), std::vector<Rank>());
      cluster_.add_rank("dialer", "", side_.ports().preference(side_.position()->value(), 1),
                        std::vector{kListener});
      cluster_.lists = {parse_port_list(fields::required(theirs, "list")), std::move(own)};
      cluster_.number_addresses();
      if (!cluster_.ranks[kListener].has_ports()) throw ParseError("it has no ports");
    } catch (const ParseError& error) {
      throw Error(RDZV_MISMATCH,
                  fmt::format("{} did not reply as a listener of the verbs library does: {}",
                              session_.peer(), error.what()));
    }
  }

  // Returns whether all were reached.
  bool probe(const std::vector<AddressPair>& pairs, const Prober::Effort& effort) {
    std::vector<Prober::Path> paths;
    paths.reserve(pairs.size());
    for (const auto& [theirs, ours] : pairs)
      paths.push_back({cluster_.endpoint(ours), cluster_.endpoint(theirs)});
    const std::vector<Reach> results =
        prober_.probe(paths, effort, [&] { request(R"({"ask":"answer"})"); });
    probes_.clear();
    for (size_t i = 0; i < pairs.size(); i++) probes_.push_back({pairs[i], results[i]});
    return std::ranges::count(results, Reach::kReached) == std::ssize(results);
  }

  Assignment choose() {
    const Duration timeout = from_ms(rdzv_store_timeout_ms(store_));
    set_lists(session_.value().data, side_.likeliest_list());
    Assignment likeliest = likeliest_assignment(cluster_);
    if (!probing_ || probe(pairs_of(cluster_, likeliest), Prober::Effort::brief(timeout)))
      return likeliest;
    const std::set<AddressKind> kinds = cluster_.best_kinds();
    const std::string question =
        json::object({{"ask", R"("all")"}, {"kinds", json::numbers({kinds.begin(), kinds.end()})}});
    set_lists(request(question).value().data, side_.ports().full_list(kinds));
    probe(all_pairs(cluster_), Prober::Effort::full(side_.tuning(), timeout));
    PortPlan plan = place(cluster_, probes_);
    if (plan.obstacle)
      throw Error(RDZV_MISMATCH, describe_obstacle(cluster_, probes_, *plan.obstacle));
    return std::move(plan.assignment);
  }

  rdzv_store* store_;
  const char* name_;
  Side side_;
  Listener* own_;
  Prober prober_;
  rdma_rendezvous::Connection session_{nullptr};
  bool probing_ = true;
  Cluster cluster_;
  std::vector<Probe> probes_;
};

}  // namespace

Peer dial(rdzv_store* store, const char* name, ibv_pd* pd, const rdzv_verbs_options* options,
          Listener* own) {
  Side side(pd, options, own != nullptr ? own->side().position() : Position::of_dialer());
  try {
    return Dialer(store, name, std::move(side), own).run();
  } catch (const Error& error) {
    throw Error(error.code, fmt::format("cannot connect to {}: {}", quote(name), error.message));
  }
}

}  // namespace rdzv::verbs
