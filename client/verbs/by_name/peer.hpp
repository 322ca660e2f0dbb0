// Queue pairs between two processes that meet by name. The one that dials asks for the other's
// ports, probes them, and chooses for both (dial.cpp). Then:
//
//   1. it sends its endpoints as the payload of a connect; the first names the port it has chosen
//   2. the one that listens connects its queue pairs, and replies with their endpoints
//   3. the one that dials connects its own, and confirms
//
// Either side that fails closes the connection with its reason. All of this throws Error, or
// rdma_rendezvous::Error if the store fails.
#pragma once

#include <map>
#include <rdma_rendezvous/store.hpp>

#include "client/verbs/by_name/position.hpp"
#include "client/verbs/choice/host_ports.hpp"
#include "client/verbs/rail.hpp"

namespace rdzv::verbs {

// Members are destroyed from the last to the first, which is the order that verbs needs.
struct Peer {
  std::string offer() const { return to_json(ends_of(pairs).local); }
  void connect_to(const std::vector<Endpoint>& theirs);

  std::shared_ptr<const Position> position;
  rdma_rendezvous::Connection connection{nullptr};
  std::unique_ptr<Rail> rail;
  std::vector<Connection> pairs;
};

// One side's options, ports and memory.
class Side {
 public:
  Side(ibv_pd* pd, const rdzv_verbs_options* given, std::shared_ptr<const Position> position);

  const Tuning& tuning() const { return settings_.tuning; }
  const HostPorts& ports() const { return ports_; }
  const std::shared_ptr<const Position>& position() const { return position_; }
  const Choice& best() const { return ports_.best(position_->value()); }
  // The ports, with only the best one's address.
  PortList likeliest_list() const;

  // Reads the ports again. No earlier Choice may be used afterwards.
  void refresh() { ports_ = ports_.refreshed(); }
  // Registers the buffer on that device, once.
  std::shared_ptr<const Domain> domain_on(const Port& port);
  Peer make_peer(const Choice& choice, std::string why);

 private:
  ibv_pd* pd_;  // the caller's, or null
  Settings settings_;
  std::vector<rdzv_verbs_region> regions_;
  std::shared_ptr<const Position> position_;
  HostPorts ports_;
  std::map<std::string, std::shared_ptr<const Domain>> domains_;
};

inline rdzv_value json_value(const std::string& text) {
  return {RDZV_JSON, text.data(), text.size()};
}

}  // namespace rdzv::verbs
