// The messages of rounds that the root gathers. They need kGathers.
#pragma once

#include "proto/mesh_values.hpp"

namespace rdzv::mesh {

// Whether a call is of the kind whose payload travels with its Arrival, in a job of that size.
inline bool rides(const Arrival& call, uint32_t size) {
  constexpr uint64_t kLargestPayload = 4096;
  constexpr uint64_t kLargestResult = 1 << 20;
  return call.operation != Operation::kEach && call.bytes <= kLargestPayload &&
         call.bytes * size <= kLargestResult;
}

// How the data of a session's round 0 moves.
enum class FirstRound : uint8_t {
  kTransfer = 0,  // between the hosts
  kSend = 1,      // the host commits its ranks, and sends their payloads in an Arrive
  kHeld = 2,      // the root has them already
};

// Ends a round in place of a Go.
struct Result {
  static constexpr uint32_t kType = 96;
  JobId job = 0;
  Round round = 0;
  uint64_t payload_bytes = 0;
  uint64_t roster_bytes = 0;
  // In a job's first round, the hosts of its roster. Then the table that its ranks get. It is one
  // buffer, and last, so that a Bundle carries it once for all hosts.
  Bytes body;
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.round, self.payload_bytes, self.roster_bytes, self.body);
  }
};

// The root has dropped the payloads of these claims unused. With no tickets, it is stopping, and
// will use none of any job that it has not started.
struct Withhold {
  static constexpr uint32_t kType = 97;
  JobName name;
  std::vector<Ticket> tickets;
  static void fields(auto& self, auto& visit) { visit(self.name, self.tickets); }
};

// Could payloads that came with claims of this name have been used? Answered by Recalled.
struct Recall {
  static constexpr uint32_t kType = 98;
  JobName name;
  static void fields(auto& self, auto& visit) { visit(self.name); }
};

struct Recalled {
  static constexpr uint32_t kType = 99;
  JobName name;
  uint64_t unused_us = 0;  // for at least so long, this daemon has run and has used none
  JobId latest = 0;        // the last job that may have used any, or 0
  static void fields(auto& self, auto& visit) { visit(self.name, self.unused_us, self.latest); }
};

}  // namespace rdzv::mesh
