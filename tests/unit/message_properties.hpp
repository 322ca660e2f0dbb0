// What must hold for the messages of any protocol that is built on proto/frame.hpp.
#pragma once

#include <doctest/doctest.h>

#include <set>

#include "arbitrary.hpp"
#include "proto/frame.hpp"

namespace rdzv {

template <class Variant>
std::string body_of(const Variant& message) {
  return std::visit([](const auto& one) { return encode_frame(one).flatten().substr(4); }, message);
}

// Every message comes back as it was sent, also with members that a later version appended.
template <class Variant>
void check_round_trips() {
  std::set<size_t> types;
  for (uint64_t seed = 0; seed < 1000; seed++) {
    CAPTURE(seed);
    Arbitrary arbitrary(seed);
    Variant message;
    arbitrary(message);
    const std::string body = body_of(message);
    const Variant decoded = decode_message<Variant>(Bytes(body + arbitrary.bytes())).value();
    REQUIRE(decoded.index() == message.index());
    REQUIRE(body_of(decoded) == body);
    types.insert(message.index());
  }
  CHECK(types.size() == std::variant_size_v<Variant>);
}

// A message that is cut short is refused, or has zeros for the members that it lost. Other damage
// is refused, or gives a message that survives a round trip.
template <class Variant>
void check_damage() {
  for (uint64_t seed = 0; seed < 2000; seed++) {
    CAPTURE(seed);
    Arbitrary arbitrary(seed);
    Variant message;
    arbitrary(message);
    const std::string body = body_of(message);
    const Bytes cut(body.substr(0, arbitrary.below(body.size())));
    try {
      const std::string filled = body_of(decode_message<Variant>(cut).value());
      REQUIRE(filled.starts_with(cut.view()));
      REQUIRE(filled.size() > cut.size());
    } catch (const ParseError& error) {
      REQUIRE(std::string(error.what()) == "the message is cut short");
    }
    const Bytes damaged(arbitrary.damaged(body));
    try {
      const auto decoded = decode_message<Variant>(damaged);
      if (!decoded) continue;
      const std::string again = body_of(*decoded);
      REQUIRE(body_of(decode_message<Variant>(Bytes(again)).value()) == again);
    } catch (const ParseError&) {
      continue;
    }
  }
}

}  // namespace rdzv
