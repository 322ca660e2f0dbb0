// Gathers what daemons have of one job or store, for `peers`: from the local daemon, or from those
// that the options name. One host gives the exchange, and each its own queue pairs.
#pragma once

#include "client/cli/fleet.hpp"

namespace rdzv::cli {

struct PeerRecords {
  struct Connection {
    std::string host;  // as the user named it, or empty for the local daemon
    local::Pairing pairing;
  };
  struct Unanswered {
    std::string host;
    Error error;
  };

  std::optional<std::string> host_of(Rank rank) const;
  bool is_store() const { return job.size == 0; }

  JobStatus job;
  bool has_endpoints = false;
  Placement placement;
  std::vector<std::optional<std::string>> payloads;  // by rank, as JSON
  // Of the rank that was asked for, if it is known what they are connected to.
  std::optional<std::vector<local::Pairing>> pairs;
  std::vector<Connection> connections;
  std::vector<Unanswered> unanswered;
  std::vector<std::string> gaps;  // what else is missing, and why
};

// Throws Error if no daemon has any.
PeerRecords gather_records(const FleetOptions& options, const local::FindPeers& wanted,
                           std::optional<Rank> rank);

}  // namespace rdzv::cli
