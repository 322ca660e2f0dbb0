// The queue pairs on this host of one job, by rank and peer, or of one store's connections by name,
// from the oldest. What does not fit in its room is counted, and closed connections make room.
#pragma once

#include <map>
#include <set>

#include "proto/local_peers.hpp"

namespace rdzv {

class PairLog {
 public:
  void add(local::ShowQueuePairs shown, uint64_t room);

  // `serial` is greater than any before.
  void open(uint64_t serial, local::Pairing connection, uint64_t room);
  void close(uint64_t serial);
  bool has_open() const { return open_ > 0; }

  local::PeersPage page(std::optional<Rank> rank, uint64_t from) const;
  std::vector<local::Pairing> firsts() const;
  uint64_t bytes() const { return bytes_; }

 private:
  using Pairings = std::map<uint64_t, local::Pairing>;

  void put(uint64_t key, local::Pairing pairing, uint64_t room);
  Pairings::iterator erase(Pairings::iterator at);

  Pairings all_;
  std::map<Rank, uint32_t> peers_;  // how many each rank has shown
  std::set<uint64_t> closed_;
  uint64_t open_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace rdzv
