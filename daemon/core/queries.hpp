// Answers a client's questions about the daemon and about other hosts: status, peers, metrics and
// probes. It changes nothing but history in the parts that it looks into.
#pragma once

#include "daemon/core/fleet/host_query.hpp"
#include "daemon/core/fleet/listing.hpp"
#include "daemon/core/fleet/peer_queries.hpp"
#include "daemon/core/net/host_probe.hpp"
#include "daemon/core/store/service.hpp"

namespace rdzv {

class Queries {
 public:
  struct Sources {
    Surroundings net;
    Ledger& ledger;
    Peers& peers;
    History& history;
    Outcomes& outcomes;
    const Listing& listing;
    const StoreService& stores;
    const Connections& connections;
  };

  explicit Queries(Sources sources);

  Status status(Uid asker) const;
  const PeerQueries& of_peers() const { return of_peers_; }

  void answer(const local::GetStatus& query, const SharedRequest& request);
  void answer(const local::GetPeers& query, const SharedRequest& request);
  void answer(const local::FindPeers& query, const SharedRequest& request);
  void answer(const local::ReadPeers& query, const SharedRequest& request);
  void answer(local::ShowQueuePairs& shown, const SharedRequest& request);
  void answer(const local::GetMetrics& query, const SharedRequest& request);
  void answer(local::Probe& query, const SharedRequest& request);
  void ask_hosts(local::AskHosts& query, const SharedRequest& request, uint32_t pid);
  void handle(mesh::DaemonId from, const mesh::QueryReply& message);
  void drop_queries_of(Handle connection);

 private:
  using Key = std::pair<Handle, uint64_t>;

  std::optional<Error> check_hosts(const std::vector<HostPort>& hosts, Uid asker) const;

  const Sources from_;
  const Time started_;
  PeerQueries of_peers_;
  std::map<Key, std::unique_ptr<HostProbe>> probes_;
  std::map<Key, HostQuery> host_queries_;
};

}  // namespace rdzv
