#include "tests/bench/drivers/payload.hpp"

#include <cstring>
#include <stdexcept>
#include <string>

#include "tests/bench/drivers/process.hpp"

namespace rdzv::bench {
namespace {

void fill(Buffer& value, uint32_t rank, uint32_t job) {
  uint64_t word = uint64_t{job} << 48 ^ rank;
  for (size_t at = 0; at < value.size(); at += sizeof word) {
    word = word * 6364136223846793005ULL + 1442695040888963407ULL;
    std::memcpy(&value[at], &word, sizeof word);
  }
  std::memcpy(value.data(), &rank, sizeof rank);
}

}  // namespace

Buffer make_value(uint32_t rank, uint32_t job, size_t size) {
  require(size > 0 && size % 8 == 0, "a value's size must be a multiple of 8");
  Buffer value(size);
  fill(value, rank, job);
  return value;
}

void verify(const Buffer& all, uint32_t ranks, uint32_t job) {
  Buffer expected(all.size() / ranks);
  for (uint32_t rank = 0; rank < ranks; rank++) {
    fill(expected, rank, job);
    if (std::memcmp(&all[rank * expected.size()], expected.data(), expected.size()) != 0) {
      throw std::runtime_error("job " + std::to_string(job) + " gave a wrong value for rank " +
                               std::to_string(rank));
    }
  }
}

}  // namespace rdzv::bench
