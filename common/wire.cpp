#include "common/wire.hpp"

namespace rdzv::wire {

void append_number(Rope& out, uint64_t value) {
  if (value < 0x80) return out.append(static_cast<char>(value));
  std::array<char, 10> bytes;
  size_t count = 0;
  for (; value >= 0x80; value >>= 7) bytes[count++] = static_cast<char>(value | 0x80);
  bytes[count++] = static_cast<char>(value);
  out.append(std::string_view(bytes.data(), count));
}

uint64_t Reader::long_number(uint64_t max) {
  if (at_ == end_) return 0;
  const char* const start = bytes_.view().data();
  const char* at = start + at_;
  const uint64_t value = read_number(max, [&at, end = start + end_] {
    if (at == end) throw ParseError("the message is cut short");
    return *at++;
  });
  at_ = at - start;
  return value;
}

size_t Reader::length() {
  const uint64_t count = number(UINT64_MAX);
  if (count > end_ - at_) throw ParseError("the message is cut short");
  return count;
}

void Reader::require_more() const {
  if (at_ == end_) throw ParseError("the message is cut short");
}

std::string_view Reader::take(size_t count) {
  if (count > end_ - at_) throw ParseError("the message is cut short");
  at_ += count;
  return {bytes_.view().data() + at_ - count, count};
}

void Reader::read(Bytes& bytes) {
  const size_t count = length();
  bytes = bytes_.slice(at_, count);
  at_ += count;
}

void Reader::read(Rope& rope) {
  Bytes bytes;
  read(bytes);
  rope.append(bytes);
}

}  // namespace rdzv::wire
