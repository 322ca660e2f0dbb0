#include "common/wire.hpp"

namespace rdzv::wire {

uint64_t Reader::long_number(uint64_t max) {
  if (at_ == end_) return 0;
  return read_number(max, [this] { return take(1)[0]; });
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
