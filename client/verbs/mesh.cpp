#include "client/verbs/mesh.hpp"

#include <algorithm>
#include <optional>

#include "client/verbs/choice/selection.hpp"
#include "client/verbs/collective.hpp"
#include "client/verbs/proof.hpp"
#include "client/verbs/queue_pair.hpp"
#include "client/verbs/regions.hpp"
#include "client/verbs/threads.hpp"

namespace rdzv::verbs {
namespace {

constexpr Collective::Topic kTopic{kMarker.data(), "connect the queue pairs"};

class Connector {
 public:
  Connector(rdzv_job* job, ibv_pd* pd)
      : job_(job),
        pd_(pd),
        collective_(job, kTopic),
        mesh_{rdzv_job_rank(job), rdzv_job_size(job), rdzv_job_rounds(job)} {}

  Mesh run(const rdzv_verbs_options* options) {
    Selection::Request request;
    collective_.attempt([&] { request = prepare(options); });
    Selection selection(collective_, request);
    const std::vector<Chosen> chosen = selection.choose_for(job_);
    find_peers(selection);

    std::map<Rank, std::string> offers;
    collective_.attempt([&] { offers = create_queue_pairs(chosen); });
    const std::map<Rank, std::string> answers = collective_.tell_each(offers);
    // A peer that sent nothing has failed, and is about to say why.
    if (answers.size() == mesh_.peers.size()) collective_.attempt([&] { connect_to(answers); });
    collective_.tell_all(outcome());

    if (proof_) {
      collective_.attempt(
          [&] { proof_->run(std::min(settings_.tuning.answer_timeout, patience_in(job_))); });
      collective_.tell_all("0");
      proof_.reset();
    }
    std::map<Rank, Ends> ends;
    for (const auto& [peer, connections] : mesh_.connections) ends[peer] = ends_of(connections);
    show_queue_pairs(job_, ends, true);
    return std::move(mesh_);
  }

 private:
  Selection::Request prepare(const rdzv_verbs_options* given) {
    settings_ = Settings(given, pd_);
    const rdzv_verbs_options& options = settings_.options;
    GivenRegions::of(options).check_addresses();
    Selection::Request request = Selection::Request::of(job_, options);
    for (size_t i = 0; i < options.peer_count; i++) times_named_[options.peers[i]]++;
    mesh_.spec = read_spec(options, job_);
    request.ports =
        &ports_.emplace(HostPorts::find(mesh_.spec, pd_ == nullptr ? nullptr : pd_->context,
                                        request.position.value_or(mesh_.rank)));
    return request;
  }

  // Those that this rank wants, and those that want it.
  void find_peers(const Selection& selection) {
    bool any_names_peers = false;
    for (Rank rank = 0; rank < mesh_.size; rank++) any_names_peers |= selection.names_peers(rank);
    if (any_names_peers) {
      std::map<Rank, std::string> invitations;
      for (const auto& [peer, times] : times_named_) invitations[peer] = std::to_string(times);
      for (const auto& [peer, text] : collective_.tell_each(invitations))
        times_named_[peer] = std::max<size_t>(times_named_[peer], parse_number(text));
    }
    for (Rank rank = 0; rank < mesh_.size; rank++) {
      if (rank != mesh_.rank && !(selection.names_peers(mesh_.rank) && selection.names_peers(rank)))
        times_named_.emplace(rank, 1);
    }
    for (const auto& entry : times_named_) mesh_.peers.push_back(entry.first);
  }

  // A device does one command at a time, and devices work side by side. So each rail gets a thread.
  // Each rank begins with the next one, or all would ask for rank 0's address at once.
  void for_each_connection(size_t rail, const std::function<void(Rank, Connection&)>& work) {
    const std::vector<Rank>& peers = mesh_.peers;
    const size_t first = std::ranges::upper_bound(peers, mesh_.rank) - peers.begin();
    for (size_t count = 0; count < peers.size(); count++) {
      const Rank peer = peers[(first + count) % peers.size()];
      std::vector<Connection>& connections = mesh_.connections.at(peer);
      for (size_t index = rail; index < connections.size(); index += mesh_.rails.size())
        work(peer, connections[index]);
    }
  }

  std::map<Rank, std::string> create_queue_pairs(const std::vector<Chosen>& chosen) {
    const size_t rails = chosen.size();
    uint64_t on_each_rail = 0;
    for (const auto& [peer, times] : times_named_) {
      mesh_.connections[peer].resize(rails * settings_.shape.queue_pairs * times);
      on_each_rail += settings_.shape.queue_pairs * times;
    }
    mesh_.rails.resize(rails);
    in_parallel(rails, [&](size_t rail) {
      const auto& [choice, why] = chosen[rail];
      mesh_.rails[rail] =
          std::make_unique<Rail>(std::make_shared<Domain>(*choice.port, pd_, settings_), choice,
                                 why, settings_, on_each_rail);
    });
    const RegionsByRail regions = sort_by_rail(mesh_, GivenRegions::of(settings_.options));
    const std::string proof =
        settings_.shape.prove ? proof_.emplace(mesh_, settings_.tuning).offer() : "null";
    in_parallel(rails, [&](size_t rail) {
      for_each_connection(rail, [&](Rank, Connection& connection) {
        connection = mesh_.rails[rail]->create_connection(regions[rail]);
      });
    });
    std::map<Rank, std::string> offers;
    for (const auto& [peer, connections] : mesh_.connections)
      offers[peer] =
          json::object({{"endpoints", to_json(ends_of(connections).local)}, {"proof", proof}});
    return offers;
  }

  void connect_to(const std::map<Rank, std::string>& answers) {
    for (auto& [peer, connections] : mesh_.connections) {
      const json::Value offer = json::parse(answers.at(peer));
      if (proof_) proof_->accept(peer, fields::required(offer, "proof"));
      const std::vector<Endpoint> theirs =
          endpoints_from_json(fields::required(offer, "endpoints").raw);
      for (size_t index = 0; index < connections.size(); index++)
        connections[index].remote = theirs.at(index);
    }
    const Time deadline = monotonic_now() + patience_in(job_);
    in_parallel(mesh_.rails.size(), [&](size_t rail) {
      Tuning tuning = mesh_.rails[rail]->tuning();
      for_each_connection(rail, [&](Rank peer, Connection& connection) {
        tuning.answer_timeout = std::min(tuning.answer_timeout, deadline - monotonic_now());
        try {
          connect(*connection.qp, connection.local, connection.remote, tuning);
        } catch (const Error& error) {
          throw Error(error.code, fmt::format("connecting to rank {}: {}", peer, error.message));
        }
      });
    });
  }

  std::string outcome() {
    std::string text;
    collective_.attempt([&] {
      text = public_json(mesh_.peers.empty() ? mesh_.rails[0]->port()
                                             : mesh_.connections.begin()->second[0].local);
    });
    return text;
  }

  rdzv_job* job_;
  ibv_pd* pd_;  // the caller's, or null
  Collective collective_;
  Settings settings_;
  std::map<Rank, size_t> times_named_;  // by this rank; later by whichever of the two did so more
  std::optional<HostPorts> ports_;
  Mesh mesh_;
  std::optional<Proof> proof_;  // registered in the mesh's protection domains, so it goes first
};

}  // namespace

void Mesh::require_own(const rdzv_job* job) const {
  if (rdzv_job_rank(job) == rank && rdzv_job_size(job) == size) return;
  throw Error(RDZV_INVALID_ARGUMENT, "the job is not the one that made this mesh");
}

Mesh connect_all(rdzv_job* job, ibv_pd* pd, const rdzv_verbs_options* options) {
  return Connector(job, pd).run(options);
}

void decline(rdzv_job* job, const std::string& reason) { Collective(job, kTopic).withdraw(reason); }

}  // namespace rdzv::verbs
