#include "client/verbs/mesh.hpp"

#include <algorithm>
#include <optional>

#include "client/verbs/allocation.hpp"
#include "client/verbs/compare.hpp"
#include "client/verbs/conference.hpp"
#include "client/verbs/greeting.hpp"
#include "client/verbs/proof.hpp"
#include "client/verbs/queue_pair.hpp"
#include "client/verbs/regions.hpp"
#include "client/verbs/surroundings.hpp"

namespace rdzv::verbs {
namespace {

constexpr Conference::Topic kTopic{kMarker.data(), "connect the queue pairs"};

// A greeting goes to all, so a longer list of peers is left out of it.
constexpr size_t kMostPeersInGreeting = 64;

class Connector {
 public:
  Connector(rdzv_job* job, ibv_pd* pd)
      : job_(job),
        pd_(pd),
        conference_(job, kTopic),
        mesh_{rdzv_job_rank(job), rdzv_job_size(job)} {}

  Mesh run(const rdzv_verbs_options* options) {
    conference_.attempt([&] { prepare(options); });
    greet();
    find_peers();
    const std::optional<Error> disagreement = compare_shapes(greetings_);
    if (disagreement) refuse(*disagreement);
    assign();
    const std::optional<Error> mismatch = compare_with_peers();

    std::map<Rank, std::string> offers;
    if (!mismatch) conference_.attempt([&] { offers = create_queue_pairs(); });
    const std::map<Rank, std::string> answers = conference_.tell_each(offers);
    // A peer that sent nothing has failed, and is about to say why.
    if (!mismatch && answers.size() == mesh_.peers.size())
      conference_.attempt([&] { connect_to(answers); });
    conclude(mismatch);

    if (proof_) {
      conference_.attempt([&] { proof_->run(std::min(tuning_.answer_timeout, patience())); });
      conference_.confer({});
      proof_.reset();
    }
    return std::move(mesh_);
  }

 private:
  // The others wait for this rank no longer than the job's timeout.
  Duration patience() const { return from_ms(rdzv_job_timeout_ms(job_)) / 2; }

  GivenRegions given_regions() const {
    return {options_.regions, options_.region_count, options_.region_addresses,
            options_.region_address_count};
  }

  void prepare(const rdzv_verbs_options* given) {
    options_ = read_options(given);
    tuning_ = read_tuning(options_);
    capacity_ = read_capacity(options_);
    mine_.shape = read_shape(options_);
    check_options(options_, pd_);
    given_regions().check_addresses();
    read_chosen_peers();
    find_ports();
    mine_.wants_all = options_.peers == nullptr;
    if (mine_.wants_all || times_named_.size() > kMostPeersInGreeting) return;
    std::vector<Rank>& peers = mine_.applicant.peers.emplace();
    for (const auto& entry : times_named_) peers.push_back(entry.first);
  }

  void read_chosen_peers() {
    for (size_t i = 0; i < options_.peer_count; i++) {
      const Rank peer = options_.peers[i];
      if (peer >= mesh_.size) {
        throw Error(
            RDZV_INVALID_RANK,
            fmt::format("the peer {} is not among the job's ranks, 0 to {}", peer, mesh_.size - 1));
      }
      times_named_[peer]++;
    }
  }

  void find_ports() {
    Wish wish = read_wish(options_, job_);
    if (pd_ == nullptr) {
      ports_ = required_ports(wish);
    } else {
      wish = narrowed_to(ibv_get_device_name(pd_->context->device), wish,
                         launchers_local_rank(job_).value_or(mesh_.rank));
      ports_ = ports_of(pd_->context, wish.partition);
      locate(ports_);
    }
    choices_ = eligible_ports(ports_, wish);
    mine_.applicant = apply(choices_, wish, tuning_, job_);
    if (choices_.size() >= mine_.shape.rails) return;
    std::string cause =
        wish.devices.empty() ? "this host has only" : wish.device_source + " names only";
    for (const Choice& choice : choices_) {
      if (choice.port != nullptr) cause += " " + port_name(*choice.port);
    }
    for (const Port& port : ports_) {
      const std::string problem = wish.devices.empty() ? choose_gid(port, wish).problem : "";
      if (!problem.empty())
        cause += fmt::format("; {} cannot be used: {}", port_name(port), problem);
    }
    throw Error(RDZV_VERBS,
                fmt::format("the option rails is {}, but {}", mine_.shape.rails, cause));
  }

  void greet() {
    greetings_.resize(mesh_.size);
    conference_.confer(to_members(mine_), [&](Rank rank, const json::Value& greeting) {
      greetings_[rank] = parse_greeting(greeting);
    });
  }

  // Those that this rank wants, and those that want it.
  void find_peers() {
    if (!std::ranges::all_of(greetings_, &Greeting::wants_all)) {
      std::map<Rank, std::string> invitations;
      for (const auto& [peer, times] : times_named_) invitations[peer] = std::to_string(times);
      for (const auto& [peer, text] : conference_.tell_each(invitations)) {
        const size_t times = greetings_[peer].first_release ? 1 : parse_number(text);
        times_named_[peer] = std::max(times_named_[peer], times);
      }
    }
    for (Rank rank = 0; rank < mesh_.size; rank++) {
      if (rank != mesh_.rank && (mine_.wants_all || greetings_[rank].wants_all))
        times_named_.emplace(rank, 1);
    }
    for (const auto& entry : times_named_) mesh_.peers.push_back(entry.first);
  }

  // Every rank of this release has found the same fault, but one of 1.0 must be told.
  [[noreturn]] void refuse(Error error) {
    conference_.tell_each({});
    conference_.withdraw(error.message);
    error.message.insert(0, fmt::format("cannot {}: ", kTopic.task));
    throw std::move(error);
  }

  void assign() {
    std::vector<Applicant> applicants;
    applicants.reserve(mesh_.size);
    for (const Greeting& greeting : greetings_) applicants.push_back(greeting.applicant);
    assignment_ = assign_ports(applicants, mine_.shape.rails);
  }

  // Null if that rank's list gives it a port that cannot be used, which it is about to say.
  const Endpoint* port_of(Rank rank, size_t rail) const {
    const Candidate& candidate = greetings_[rank].applicant.candidates[assignment_[rank].at(rail)];
    return candidate.usable ? &candidate.port : nullptr;
  }

  std::optional<Error> compare_with_peers() const {
    for (size_t rail = 0; rail < mine_.shape.rails; rail++) {
      for (const Rank peer : mesh_.peers) {
        const Endpoint* ours = port_of(mesh_.rank, rail);
        const Endpoint* theirs = port_of(peer, rail);
        if (ours == nullptr || theirs == nullptr) continue;
        if (auto mismatch = compare_pair(*ours, *theirs)) return mismatch;
      }
    }
    return std::nullopt;
  }

  const Choice& choice_on(size_t rail) const { return choices_[assignment_[mesh_.rank][rail]]; }

  size_t queue_pairs_on_a_rail(Rank peer) const {
    return greetings_[peer].first_release ? 1 : mine_.shape.queue_pairs * times_named_.at(peer);
  }

  uint64_t completions() const {
    uint64_t count = 0;
    for (const Rank peer : mesh_.peers) count += queue_pairs_on_a_rail(peer);
    return most_completions(options_, capacity_, count);
  }

  void open_rail(size_t index) {
    const Choice& choice = choice_on(index);
    if (!choice.problem.empty()) throw Error(RDZV_VERBS, choice.problem);
    Mesh::Rail& rail = mesh_.rails[index];
    if (pd_ == nullptr) rail.own_device = open_device(choice.port->device);
    rail.pd = pd_ == nullptr ? rail.own_device.pd.get() : pd_;
    rail.port = *port_of(mesh_.rank, index);
    if (options_.buffer != nullptr)
      rail.mr = register_memory(rail.pd, options_.buffer, options_.buffer_size, tuning_);
    if ((options_.flags & RDZV_VERBS_CHANNEL) != 0) rail.channel = create_channel(rail.pd->context);
    if (options_.send_cq == nullptr || options_.recv_cq == nullptr) {
      rail.cq =
          create_cq(rail.pd->context, std::max<uint64_t>(completions(), 1), rail.channel.get());
    }
    rail.shown = {sizeof rail.shown, &rail.port,    rail.pd,
                  rail.cq.get(),     rail.mr.get(), rail.channel.get()};
  }

  std::map<Rank, std::string> create_queue_pairs() {
    const size_t rails = mine_.shape.rails;
    mesh_.rails = std::vector<Mesh::Rail>(rails);
    for (size_t rail = 0; rail < rails; rail++) open_rail(rail);
    RegionsByRail regions = sort_by_rail(mesh_, given_regions());
    for (size_t rail = 0; rail < rails; rail++) {
      const ibv_mr* buffer = mesh_.rails[rail].mr.get();
      if (buffer != nullptr)
        regions[rail].insert(regions[rail].begin(), region_of(*buffer, tuning_));
    }
    const std::string proof = mine_.shape.prove ? proof_.emplace(mesh_, tuning_).offer() : "null";
    std::map<Rank, std::string> offers;
    for (const Rank peer : mesh_.peers) {
      std::vector<Endpoint> endpoints;
      for (size_t index = 0; index < rails * queue_pairs_on_a_rail(peer); index++) {
        mesh_.connections[peer].push_back(create_connection(
            mesh_.rails[index % rails].shown, options_, capacity_, regions[index % rails]));
        endpoints.push_back(mesh_.connections[peer].back().local);
      }
      offers[peer] = greetings_[peer].first_release
                         ? to_json(endpoints[0])
                         : json::object({{"endpoints", to_json(endpoints)}, {"proof", proof}});
    }
    return offers;
  }

  std::vector<Endpoint> read_offer(Rank peer, const std::string& text) {
    if (greetings_[peer].first_release) return {endpoint_from_json(text)};
    const json::Value offer = json::parse(text);
    if (proof_) proof_->accept(peer, fields::required(offer, "proof"));
    return endpoints_from_json(fields::required(offer, "endpoints").raw);
  }

  void connect_to(const std::map<Rank, std::string>& answers) {
    const Time deadline = monotonic_now() + patience();
    for (auto& [peer, connections] : mesh_.connections) {
      try {
        const std::vector<Endpoint> theirs = read_offer(peer, answers.at(peer));
        for (size_t index = 0; index < connections.size(); index++) {
          Tuning tuning = tuning_;
          tuning.pkey_index = choice_on(index % mesh_.rails.size()).partition.index;
          tuning.answer_timeout = std::min(tuning.answer_timeout, deadline - monotonic_now());
          Mesh::Connection& connection = connections[index];
          connection.remote = theirs.at(index);
          connect(*connection.qp, connection.local, connection.remote, tuning);
        }
      } catch (const Error& error) {
        throw Error(error.code, fmt::format("connecting to rank {}: {}", peer, error.message));
      }
    }
  }

  // Ports may differ as long as no such pair is to be connected. Once one is, the whole job is
  // compared, since two ranks alone cannot tell which of them is the odd one.
  void conclude(const std::optional<Error>& mismatch) {
    std::optional<Error> error;
    conference_.confer(
        mismatch ? fields::Members{{"mismatch", "true"}, {"why", json::string(mismatch->message)}}
                 : fields::Members{},
        [&](Rank rank, const json::Value& outcome) {
          if (error || outcome.find("mismatch") == nullptr) return;
          const std::string why = printable(fields::text(outcome, "why"));
          error = Error(RDZV_MISMATCH, why.empty() ? "the ports differ" : why, {rank});
        });
    if (!error) return;
    for (size_t rail = mine_.shape.rails; rail-- > 0;) {
      std::vector<const Endpoint*> by_rank(mesh_.size);
      for (Rank rank = 0; rank < mesh_.size; rank++) by_rank[rank] = port_of(rank, rail);
      error = compare_ranks(by_rank).value_or(*error);
    }
    error->message.insert(0, fmt::format("cannot {}: ", kTopic.task));
    throw std::move(*error);
  }

  rdzv_job* job_;
  ibv_pd* pd_;  // the caller's, or null
  Conference conference_;
  rdzv_verbs_options options_ = RDZV_VERBS_OPTIONS_INIT;
  Tuning tuning_;
  ibv_qp_cap capacity_{};
  std::map<Rank, size_t> times_named_;  // by this rank; later by whichever of the two did so more
  std::vector<Port> ports_;
  std::vector<Choice> choices_;  // point into ports_, and stand beside this rank's candidates
  Greeting mine_;
  std::vector<Greeting> greetings_;
  std::vector<std::vector<size_t>> assignment_;
  Mesh mesh_;
  std::optional<Proof> proof_;  // registered in the mesh's protection domains, so it goes first
};

}  // namespace

Mesh connect_all(rdzv_job* job, ibv_pd* pd, const rdzv_verbs_options* options) {
  return Connector(job, pd).run(options);
}

void decline(rdzv_job* job, const std::string& reason) { Conference(job, kTopic).withdraw(reason); }

}  // namespace rdzv::verbs
