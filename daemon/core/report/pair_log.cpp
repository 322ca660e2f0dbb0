#include "daemon/core/report/pair_log.hpp"

#include <algorithm>

namespace rdzv {
namespace {

constexpr uint64_t kNodeBytes = 64;

uint64_t weight_of(const local::Pairing& pairing) { return pairing.footprint() + 3 * kNodeBytes; }

uint64_t first_key_of(uint64_t rank) { return rank << 32; }

}  // namespace

void PairLog::add(local::ShowQueuePairs shown, uint64_t room) {
  if (!peers_.contains(shown.rank)) {
    if (bytes_ + kNodeBytes > room) return;
    bytes_ += kNodeBytes;
  }
  uint32_t& peers = peers_[shown.rank];
  peers = std::max(shown.replaces ? 0 : peers, shown.peers);
  const uint64_t first = first_key_of(shown.rank);
  if (shown.replaces) {
    const auto end = all_.lower_bound(first_key_of(uint64_t{shown.rank} + 1));
    for (auto at = all_.lower_bound(first); at != end;) at = erase(at);
  }
  for (local::Pairing& pairing : shown.pairings) {
    const uint64_t key = first + pairing.peer;
    if (const auto known = all_.find(key); known != all_.end()) erase(known);
    pairing.rank = shown.rank;
    put(key, std::move(pairing), room);
  }
}

void PairLog::open(uint64_t serial, local::Pairing connection, uint64_t room) {
  open_++;
  while (bytes_ + weight_of(connection) > room && !closed_.empty()) {
    erase(all_.find(closed_.extract(closed_.begin()).value()));
  }
  connection.open = true;
  put(serial, std::move(connection), room);
}

void PairLog::close(uint64_t serial) {
  open_--;
  const auto found = all_.find(serial);
  if (found == all_.end()) return;
  found->second.open = false;
  closed_.insert(serial);
}

local::PeersPage PairLog::page(std::optional<Rank> rank, uint64_t from) const {
  local::PeersPage page{.expected = open_ + closed_.size()};
  if (rank) {
    from = std::max(from, first_key_of(*rank));
    if (const auto peers = peers_.find(*rank); peers != peers_.end()) page.expected = peers->second;
  }
  uint64_t bytes = 0;
  for (auto at = all_.lower_bound(from); at != all_.end(); ++at) {
    if (rank && at->second.rank != *rank) break;
    if (bytes >= local::PeersPage::kEnoughBytes) {
      page.next = at->first;
      break;
    }
    bytes += page.pairings.emplace_back(at->second).footprint();
  }
  return page;
}

std::vector<local::Pairing> PairLog::firsts() const {
  std::vector<local::Pairing> firsts;
  uint64_t bytes = 0;
  for (auto at = all_.begin(); at != all_.end() && bytes < local::PeersPage::kEnoughBytes;
       at = all_.lower_bound(first_key_of(uint64_t{at->second.rank} + 1))) {
    const local::Pairing& first = at->second;
    firsts.push_back({.rank = first.rank, .local = first.local, .revised = first.revised});
    bytes += firsts.back().footprint();
  }
  return firsts;
}

void PairLog::put(uint64_t key, local::Pairing pairing, uint64_t room) {
  if (bytes_ + weight_of(pairing) > room) return;
  pairing.local.shrink_to_fit();
  pairing.remote.shrink_to_fit();
  bytes_ += weight_of(pairing);
  all_.emplace(key, std::move(pairing));
}

PairLog::Pairings::iterator PairLog::erase(Pairings::iterator at) {
  bytes_ -= weight_of(at->second);
  return all_.erase(at);
}

}  // namespace rdzv
