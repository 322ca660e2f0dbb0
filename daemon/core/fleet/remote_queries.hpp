// The requests that processes on other hosts make of this daemon. The sender vouches for the uid,
// as it does for a rank's. Each request waits for its user's turn, and is charged meanwhile.
#pragma once

#include "daemon/core/fleet/cancellations.hpp"
#include "daemon/core/fleet/peer_queries.hpp"

namespace rdzv {

class RemoteQueries {
 public:
  using GetStatus = std::function<Status(Uid asker)>;

  RemoteQueries(const Surroundings& net, Ledger& ledger, Peers& peers, Cancellations& cancellations,
                const PeerQueries& of_peers, GetStatus status)
      : net_(net),
        ledger_(ledger),
        peers_(peers),
        cancellations_(cancellations),
        of_peers_(of_peers),
        status_(std::move(status)) {}

  void handle(mesh::DaemonId from, const mesh::Query& message);

 private:
  using Key = std::pair<mesh::DaemonId, uint64_t>;
  struct Waiting {
    Waiting(RemoteQueries& all, const Key& key, mesh::Query message);
    mesh::Query query;
    Charge charge;
    Task turn;
  };

  void answer(Key key);
  local::Reply reply_to(mesh::DaemonId from, const mesh::Query& query);
  void send(mesh::DaemonId to, const mesh::Query& query, const local::Reply& reply);

  const Surroundings net_;
  Ledger& ledger_;
  Peers& peers_;
  Cancellations& cancellations_;
  const PeerQueries& of_peers_;
  GetStatus status_;
  std::map<Key, Waiting> waiting_;
};

}  // namespace rdzv
