// Reads bytes that lie in several buffers, as they came off the network, without joining them.
#pragma once

#include <cstdint>
#include <span>

#include "common/bytes.hpp"

namespace rdzv {

// The buffers, and the array that holds them, must outlive it. Reading past the end throws
// ParseError.
class Cursor {
 public:
  Cursor() = default;
  explicit Cursor(std::span<const Bytes> pieces);
  // `size` bytes that start within `*piece`, and go on in the pieces after it.
  Cursor(const Bytes* piece, uint32_t offset, uint64_t size)
      : piece_(piece), offset_(offset), left_(size) {}

  // As in common/wire.hpp: a number, and a length with that many bytes after it.
  uint64_t number(uint64_t max = UINT64_MAX);
  Cursor sized() { return take(number()); }
  Cursor take(uint64_t count);
  // Moves up to `limit` bytes to `out`, which shares the large pieces. Returns how many.
  uint64_t move_to(Rope& out, uint64_t limit);
  std::string text() const;

  const Bytes* piece() const { return piece_; }
  uint32_t offset() const { return offset_; }
  uint64_t left() const { return left_; }

 private:
  // The bytes that can be read in one go. Some must be left.
  std::string_view run();
  void skip(uint64_t count) {
    offset_ += count;
    left_ -= count;
  }

  const Bytes* piece_ = nullptr;
  uint32_t offset_ = 0;
  uint64_t left_ = 0;
};

}  // namespace rdzv
