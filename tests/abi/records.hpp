#pragma once

#include <doctest/doctest.h>

#include "proto/frame.hpp"

namespace rdzv {

// Whether these values of an enum are numbered from 0, in this order.
template <class... Enum>
constexpr bool numbered(Enum... values) {
  int next = 0;
  return ((static_cast<int>(values) == next++) && ...);
}

// Each record is a message and its bytes, without the frame's length. Today's may have more fields
// at their ends, which are zero.
template <class Variant>
void check_records(const std::vector<std::pair<Variant, std::string>>& records) {
  const auto body_of = [](const Variant& message) {
    return std::visit([](const auto& one) { return encode_frame(one).flatten().substr(4); },
                      message);
  };
  for (const auto& record : records) {
    CAPTURE(record.first.index());
    const std::string today = body_of(record.first);
    CHECK(body_of(decode_message<Variant>(Bytes(record.second)).value()) == today);
  }
}

}  // namespace rdzv
