#include "proto/frame.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/text.hpp"

namespace rdzv {

FrameTooLarge::FrameTooLarge(size_t size, size_t limit)
    : ParseError(
          fmt::format("a frame of {} bytes is over the limit of {}", size, format_size(limit))) {}

std::optional<Bytes> FrameReader::read(std::string_view& input, size_t limit) {
  const size_t skipped = std::min(to_skip_, input.size());
  to_skip_ -= skipped;
  input.remove_prefix(skipped);
  for (; header_size_ < 4; header_size_++, input.remove_prefix(1)) {
    if (input.empty()) return std::nullopt;
    length_ = length_ << 8 | static_cast<uint8_t>(input[0]);
  }
  if (length_ > limit) throw FrameTooLarge(length_, limit);
  const size_t count = std::min(input.size(), length_ - body_.size());
  if (body_.size() + count > body_.capacity()) {
    // The whole, a quarter, a sixteenth and so on, so that no step copies more than a quarter.
    size_t capacity = length_;
    while (capacity / 4 >= body_.size() + count) capacity /= 4;
    std::string larger;  // reserving in body_ itself would round up
    larger.reserve(capacity);
    larger.append(body_).swap(body_);
  }
  body_.append(input.substr(0, count));
  input.remove_prefix(count);
  if (body_.size() < length_) return std::nullopt;
  header_size_ = length_ = 0;
  return Bytes(std::exchange(body_, {}));
}

std::string FrameReader::skip() {
  if (header_size_ < 4) return {};
  to_skip_ = length_ - body_.size();
  header_size_ = length_ = 0;
  return std::exchange(body_, {});
}

void append_frame_length(Rope& out, size_t length) {
  for (int shift = 24; shift >= 0; shift -= 8) out.append(static_cast<char>(length >> shift));
}

}  // namespace rdzv
