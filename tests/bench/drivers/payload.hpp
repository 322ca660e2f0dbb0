// What ranks exchange. A value starts with its rank, and differs by job, so a stale or misplaced
// one is caught.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace rdzv::bench {

using Buffer = std::vector<uint8_t>;

// An endpoint as the verbs library sends it. benchmark/plan.py has the same.
constexpr size_t kValueSize = 240;

// `size` is a multiple of 8.
Buffer make_value(uint32_t rank, uint32_t job, size_t size = kValueSize);

// What Gloo sets for each rank: 154 bytes and 8 for each peer, here rounded up.
inline size_t gloo_value_size(uint32_t ranks) { return 160 + size_t{8} * ranks; }
inline std::string gloo_key(uint32_t job, uint32_t rank) {
  return std::to_string(job) + "/" + std::to_string(rank);
}

inline uint32_t rank_of(std::span<const uint8_t> value) {
  uint32_t rank = 0;
  if (value.size() < sizeof rank) throw std::runtime_error("a value is too short");
  std::memcpy(&rank, value.data(), sizeof rank);
  return rank;
}

// Copies a value to a rank's place in `all`, which has room for `ranks`. Throws if it does not fit.
// Inline, because it runs on the clock, a million times in the largest job.
inline void place(Buffer& all, uint32_t ranks, uint32_t rank, std::span<const uint8_t> value) {
  if (rank >= ranks || value.size() * ranks != all.size()) {
    throw std::runtime_error("a value has a wrong rank or size");
  }
  std::memcpy(&all[rank * value.size()], value.data(), value.size());
}

// Throws unless `all` holds every rank's value, in order.
void verify(const Buffer& all, uint32_t ranks, uint32_t job);

}  // namespace rdzv::bench
