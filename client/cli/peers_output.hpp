// How `peers` prints what it has gathered.
#pragma once

#include "client/cli/peer_records.hpp"

namespace rdzv::cli {

// `rank` is the one that was asked for. If `raw`, endpoints print as other payloads do.
void print_peers_as_text(const PeerRecords& records, std::optional<Rank> rank, bool raw);
void print_peers_as_json(const PeerRecords& records, std::optional<Rank> rank);

}  // namespace rdzv::cli
