// The frames of ibverbs-rs's exchanger. docs/internals/pairwise-protocol.md explains the protocol.
#pragma once

#include <cstdint>

#include "common/bytes.hpp"
#include "proto/job.hpp"

namespace rdzv::pairwise {

// The deepest payload that ibverbs-rs can parse inside a frame.
constexpr size_t kMaxDepth = 126;
// Room in a frame for all but the payload.
constexpr size_t kEnvelopeSize = 1024;

struct Frame {
  uint64_t rank = 0;
  Bytes data;  // JSON, exactly as it was sent
};

// `json` must be valid.
Rope encode(Rank rank, const Bytes& json);

// Takes a frame's body. Throws ParseError.
Frame decode(const Bytes& body, size_t max_depth = kMaxDepth);

}  // namespace rdzv::pairwise
