#include "client/verbs/reconnect.hpp"

#include <rdma_rendezvous/store.hpp>

#include "client/verbs/choice/explanation.hpp"
#include "client/verbs/choice/prober.hpp"
#include "client/verbs/collective.hpp"
#include "client/verbs/queue_pair.hpp"

namespace rdzv::verbs {
namespace {

using rdma_rendezvous::detail::call;
using std::chrono::milliseconds;

class Mender {
 public:
  Mender(rdzv_job* job, Mesh& mesh, Rank peer)
      : job_(job),
        mesh_(mesh),
        peer_(peer),
        connections_(mesh.connections.at(peer)),
        prober_(mesh.rails[0]->tuning()) {}

  void run() {
    if (peer_ == mesh_.rank) {
      const rdma_rendezvous::Json own = reset_all();
      connect_all(own.text);
      return;
    }
    rdzv_store* opened = nullptr;
    call(rdzv_job_open_store, job_, &opened);
    const std::unique_ptr<rdzv_store, void (*)(rdzv_store*)> store(opened, rdzv_store_free);
    const std::string name = fmt::format("rdma-rendezvous/reconnect/{}/{}-{}", mesh_.round,
                                         std::min(mesh_.rank, peer_), std::max(mesh_.rank, peer_));
    // A failure of this side waits until the peer is there to hear of it.
    rdma_rendezvous::Json offer;
    std::optional<Error> failure;
    try {
      offer = reset_all();
    } catch (const Error& error) {
      failure = error;
      offer = {json::object({{"failure", json::string(error.message)}})};
    }
    rdma_rendezvous::Connection connection(nullptr);
    try {
      connection = mesh_.rank < peer_ ? accept(*store, name) : dial(*store, name, offer);
      if (failure) throw Error(*failure);
      mesh_.rank < peer_ ? answer(connection, offer) : finish(connection);
    } catch (const Error& error) {
      connection.close(error.message);
      throw failure.value_or(error);
    } catch (const rdma_rendezvous::Error& error) {
      if (failure) throw Error(*failure);
      if (error.code() != RDZV_TIMEOUT) throw Error(error.code(), error.what(), {peer_});
      throw late();
    }
  }

 private:
  milliseconds timeout() const { return milliseconds(rdzv_job_timeout_ms(job_)); }

  Error late() const {
    return {RDZV_TIMEOUT,
            fmt::format("it did not call reconnect within {}. Both ranks must call it",
                        format_duration(timeout())),
            {peer_}};
  }

  // The port's state and addresses are read again, since a fault may well have changed them. Gives
  // the endpoint at which it answers pings, or a blank one if probing is off.
  Endpoint refresh(Rail& rail) {
    const Endpoint old = rail.port();
    PortSpec spec = mesh_.spec;
    spec.devices = {{old.device, old.port}};
    const HostPorts ports = HostPorts::find(spec, rail.pd()->context);
    const Choice* same = ports.find(old);
    const Choice& choice = same != nullptr ? *same : ports.best(0);
    rail.update(choice);
    if (!rail.tuning().probe) return RDZV_VERBS_ENDPOINT_INIT;
    PortList list = ports.list([](uint32_t, bool, AddressKind) { return true; });
    std::erase_if(list.entries,
                  [&](const auto& e) { return ports.find(list.endpoint(e)) != &choice; });
    prober_.open(ports, list);
    Endpoint answering = list.endpoint(list.entries.at(0));
    answering.flags |= RDZV_VERBS_DATAGRAM;
    return answering;
  }

  rdma_rendezvous::Json reset_all() {
    for (const auto& rail : mesh_.rails) answering_.push_back(refresh(*rail));
    for (size_t index = 0; index < connections_.size(); index++) {
      Connection& connection = connections_[index];
      reset(*connection.qp);
      Endpoint fresh = describe(*connection.qp, mesh_.rails[index % mesh_.rails.size()]->port());
      fresh.region_count = connection.local.region_count;
      std::ranges::copy(connection.local.regions, fresh.regions);
      connection.local = fresh;
    }
    return {json::object(
        {{"mended", to_json(ends_of(connections_).local)}, {"answering", to_json(answering_)}})};
  }

  static std::vector<Endpoint> read(const std::string& offer, const char* key) {
    const json::Value object = json::parse(offer);
    if (object.find("failure") != nullptr)
      throw Error(RDZV_PEER_FAILED, printable(fields::text(object, "failure")));
    return endpoints_from_json(fields::required(object, key).raw);
  }

  void connect_all(const std::string& offer) {
    const std::vector<Endpoint> theirs = read(offer, "mended");
    for (size_t index = 0; index < connections_.size(); index++) {
      Connection& connection = connections_[index];
      Tuning tuning = mesh_.rails[index % mesh_.rails.size()]->tuning();
      tuning.answer_timeout = std::min(tuning.answer_timeout, patience_in(job_));
      connection.remote = theirs.at(index);
      connect(*connection.qp, connection.local, connection.remote, tuning);
    }
  }

  rdma_rendezvous::Connection accept(rdzv_store& store, const std::string& name) const {
    rdzv_listener* made = nullptr;
    call(rdzv_store_listen, &store, name.c_str(), rdzv_value{RDZV_JSON, "0", 1}, 0, &made);
    std::optional connection = rdma_rendezvous::Listener(made).accept(timeout());
    if (!connection) throw late();
    return std::move(*connection);
  }

  static rdma_rendezvous::Connection dial(rdzv_store& store, const std::string& name,
                                          const rdma_rendezvous::Json& offer) {
    rdzv_connection* made = nullptr;
    call(rdzv_store_connect, &store, name.c_str(),
         rdzv_value{RDZV_JSON, offer.text.data(), offer.text.size()}, &made);
    return rdma_rendezvous::Connection(made);
  }

  void answer(rdma_rendezvous::Connection& connection, const rdma_rendezvous::Json& offer) {
    connect_all(connection.value().data);
    connection.reply(offer);
    prober_.answer_during([&] {
      if (!connection.wait_for(RDZV_CONFIRMED, timeout())) throw late();
    });
  }

  void finish(rdma_rendezvous::Connection& connection) {
    const std::string offer = connection.value().data;
    const std::vector<Endpoint> theirs = read(offer, "answering");
    std::vector<Prober::Path> paths;
    for (size_t rail = 0; rail < answering_.size(); rail++) {
      if (answering_[rail].qp_num != 0 && theirs.at(rail).qp_num != 0)
        paths.push_back({answering_[rail], theirs[rail]});
    }
    const std::vector<Reach> results =
        prober_.probe(paths, Prober::Effort::full(mesh_.rails[0]->tuning(), patience_in(job_)));
    for (size_t i = 0; i < paths.size(); i++) {
      if (results[i] != Reach::kReached)
        throw Error(RDZV_MISMATCH, describe_failure(paths[i].from, paths[i].to, results[i]));
    }
    connect_all(offer);
    connection.confirm();
  }

  rdzv_job* job_;
  Mesh& mesh_;
  Rank peer_;
  std::vector<Connection>& connections_;
  Prober prober_;
  std::vector<Endpoint> answering_;  // by rail
};

}  // namespace

void reconnect(rdzv_job* job, Mesh& mesh, Rank peer) {
  mesh.require_own(job);
  if (!mesh.connections.contains(peer))
    throw Error(RDZV_INVALID_RANK, fmt::format("rank {} is not a peer of this mesh", peer));
  try {
    Mender(job, mesh, peer).run();
  } catch (const Error& error) {
    throw Error(error.code, fmt::format("cannot reconnect to rank {}: {}", peer, error.message),
                error.ranks);
  }
  show_queue_pairs(job, {{peer, ends_of(mesh.connections.at(peer))}}, false);
}

}  // namespace rdzv::verbs
