// The messages of the local protocol behind `peers`. See docs/internals/local-protocol.md.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proto/status.hpp"

namespace rdzv::local {

// The queue pairs between two processes, as one of them has them.
struct Pairing {
  static constexpr size_t kLargest = 256 << 10;  // both ends together

  size_t footprint() const { return sizeof *this + local.size() + remote.size() + name.size(); }

  Rank rank = 0;
  Rank peer = 0;
  // Each is an endpoint or an array of them, in the same order and with no regions, or is empty.
  // They are a client's word, so they may not even be JSON.
  std::string local;
  std::string remote;
  bool revised = false;  // it did not come with all of its rank's others
  // Of a connection by name, which has no `peer`, and a `rank` only in a job's store.
  std::string name;
  bool dials = false;
  bool open = false;
  uint32_t pid = 0;

  static void fields(auto& self, auto& visit) {
    visit(self.rank, self.peer, self.local, self.remote, self.revised, self.name, self.dials,
          self.open, self.pid);
  }
};

// Tells the daemon of a rank's queue pairs. It needs no join. Answered by an empty PeersPage.
struct ShowQueuePairs {
  static constexpr uint32_t kType = 30;
  static constexpr size_t kLargestPlacement = 1 << 15;  // in ranks
  std::string job;  // with the digest of any secret, and the step of the call
  uint64_t id = 0;  // the roster's, or 0 for a pairwise job
  uint32_t size = 0;
  Rank rank = 0;
  Placement placement;    // or none
  bool replaces = false;  // all that the rank has shown before
  uint32_t peers = 0;     // in this message and those that follow it
  std::vector<Pairing> pairings;
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.id, self.size, self.rank, self.placement, self.replaces, self.peers,
          self.pairings);
  }
};

// Asks which records the daemon has of a job or a store. Answered by PeersFound.
struct FindPeers {
  static constexpr uint32_t kType = 28;
  std::string job;  // as in GetPeers
  std::vector<HostPort> network;
  bool latest = false;  // the latest exchange, even if an earlier one has endpoints
  static void fields(auto& self, auto& visit) { visit(self.job, self.network, self.latest); }
};

// Answered by a PeersPage. A table on the caller's own host follows that whole, as a Result.
struct ReadPeers {
  static constexpr uint32_t kType = 29;
  std::string digest;
  uint64_t record = 0;
  std::optional<Rank> rank;  // only its pairings
  uint64_t from = 0;         // the `next` of the page before
  static void fields(auto& self, auto& visit) {
    visit(self.digest, self.record, self.rank, self.from);
  }
};

struct PeersFound {
  static constexpr uint32_t kType = 62;
  JobStatus job;  // of a store only the name, the uid and the secret
  uint64_t id = 0;
  bool has_endpoints = false;
  uint64_t age_ms = 0;  // of the newest record
  // Records for ReadPeers, or 0.
  uint64_t table = 0;
  uint64_t pairs = 0;
  uint64_t connections = 0;
  std::vector<Pairing> firsts;  // of each rank in `pairs`, as far as a page has room

  bool is_store() const { return job.size == 0; }
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.id, self.has_endpoints, self.age_ms, self.table, self.pairs,
          self.connections, self.firsts);
  }
};

struct PeersPage {
  static constexpr uint32_t kType = 61;
  static constexpr size_t kEnoughBytes = 256 << 10;
  Placement placement;  // on the first page
  std::vector<Part> parts;
  std::vector<Pairing> pairings;
  uint64_t expected = 0;  // how many pairings all pages would have, had there been room
  uint64_t next = 0;      // 0 on the last
  static void fields(auto& self, auto& visit) {
    visit(self.placement, self.parts, self.pairings, self.expected, self.next);
  }
};

}  // namespace rdzv::local
