// The messages of the mesh protocol that make a job's calls, and move their payloads.
#pragma once

#include <bit>

#include "proto/mesh_values.hpp"

namespace rdzv::mesh {

using AttemptId = uint64_t;  // random for each Go, since roots restart; never 0

// Whether a call's payload travels with its Arrival, in a job of that size. A table is in its
// host's byte order, so only hosts of one order make or take one this way.
inline bool rides(const Arrival& call, uint32_t size) {
  constexpr uint64_t kLargestPayload = 4096;
  constexpr uint64_t kLargestResult = 1 << 20;
  return std::endian::native == std::endian::little && is_exchange(call.operation) &&
         call.bytes <= kLargestPayload && call.bytes * size <= kLargestResult;
}

// Calls of ranks that have completed `round` rounds. Each replaces its rank's last.
struct Arrive {
  static constexpr uint32_t kType = 20;
  JobId job = 0;
  Round round = 0;
  Uid uid = 0;
  HostIndex host = 0;
  std::vector<Arrival> arrivals;
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.round, self.uid, self.host, self.arrivals);
  }
};

// Ends a round whose payloads have all come to the root.
struct Result {
  static constexpr uint32_t kType = 96;
  JobId job = 0;
  Round round = 0;
  Uid uid = 0;
  uint64_t payload_bytes = 0;
  uint64_t roster_bytes = 0;
  // In a job's first round, the hosts of its roster. Then the table that its ranks get. It is one
  // buffer, and last, so that a Bundle carries it once for all hosts.
  Bytes body;
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.round, self.uid, self.payload_bytes, self.roster_bytes, self.body);
  }
};

struct Partner {
  HostIndex index = 0;
  Daemon daemon;
  static void fields(auto& self, auto& visit) { visit(self.index, self.daemon); }
};

// Every rank has arrived, and the hosts make an attempt at moving the payloads themselves.
struct Go {
  static constexpr uint32_t kType = 36;
  JobId job = 0;
  Round round = 0;
  Uid uid = 0;
  AttemptId attempt = 0;
  uint32_t radix = 0;
  std::vector<Partner> partners;  // that this host sends to, unless they are as before
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.round, self.uid, self.attempt, self.radix, self.partners);
  }
};

// A piece of the batch that one host sends another in one step of an attempt.
struct Data {
  static constexpr uint32_t kType = 48;
  JobId job = 0;
  Uid uid = 0;
  AttemptId attempt = 0;
  Round round = 0;
  uint32_t step = 0;
  HostIndex from = 0;
  uint32_t piece = 0;
  bool last = false;
  Rope bytes;
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.uid, self.attempt, self.round, self.step, self.from, self.piece, self.last,
          self.bytes);
  }
};

// Tells the root that a partner was lost before it had acknowledged this host's data.
struct Undelivered {
  static constexpr uint32_t kType = 22;
  JobId job = 0;
  Uid uid = 0;
  AttemptId attempt = 0;
  HostIndex to = 0;
  std::string reason;
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.uid, self.attempt, self.to, self.reason);
  }
};

// The root has dropped the attempt. A host that has not finished it arrives again.
struct Retry {
  static constexpr uint32_t kType = 37;
  JobId job = 0;
  Uid uid = 0;
  AttemptId attempt = 0;
  static void fields(auto& self, auto& visit) { visit(self.job, self.uid, self.attempt); }
};

}  // namespace rdzv::mesh
