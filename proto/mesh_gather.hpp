// The messages of rounds that the root gathers.
#pragma once

#include <bit>

#include "proto/mesh_values.hpp"

namespace rdzv::mesh {

// Whether a call is of the kind whose payload travels with its Arrival, in a job of that size. A
// table is in its host's byte order, so only hosts of one order make or take one this way.
inline bool rides(const Arrival& call, uint32_t size) {
  constexpr uint64_t kLargestPayload = 4096;
  constexpr uint64_t kLargestResult = 1 << 20;
  return std::endian::native == std::endian::little && call.operation != Operation::kEach &&
         call.bytes <= kLargestPayload && call.bytes * size <= kLargestResult;
}

// How the data of a session's round 0 moves.
enum class FirstRound : uint8_t {
  kTransfer = 0,  // between the hosts
  kSend = 1,      // the host commits its ranks, and sends their payloads in an Arrive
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

}  // namespace rdzv::mesh
