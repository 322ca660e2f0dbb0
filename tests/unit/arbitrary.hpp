// Seeded random values for property tests: any struct that lists its members in fields().
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "common/wire.hpp"

namespace rdzv {

class Arbitrary {
 public:
  explicit Arbitrary(uint64_t seed) : random_(seed) {}

  size_t below(size_t bound) { return random_() % bound; }

  // Every width is as likely as any other, so the edges of LEB128 come up.
  uint64_t number() { return random_() >> below(64); }

  std::string bytes(size_t size) {
    std::string text(size, '\0');
    for (char& byte : text) byte = static_cast<char>(random_());
    return text;
  }

  // Mostly short, and now and then long enough for a Rope to share.
  std::string bytes() { return bytes(below(16) == 0 ? below(5000) : below(20)); }

  // `text` with a byte changed, added or removed, or with its end cut off.
  std::string damaged(std::string text) {
    const size_t at = below(text.size() + 1);
    if (below(4) == 0) return text.substr(0, at);
    return text.replace(at, below(2), bytes(below(2)));
  }

  void operator()(auto&&... values) { (fill(values), ...); }

 private:
  void fill(bool& value) { value = below(2) == 1; }
  void fill(std::string& value) { value = bytes(); }
  void fill(Bytes& value) { value = Bytes(bytes()); }
  void fill(Rope& value) { value.append(Bytes(bytes())); }
  template <size_t N>
  void fill(std::array<uint8_t, N>& values) {
    for (uint8_t& value : values) fill(value);
  }
  template <class T>
  void fill(std::vector<T>& values) {
    values.resize(below(4));
    for (T& value : values) fill(value);
  }
  template <class T>
  void fill(std::optional<T>& value) {
    if (below(2) == 1) fill(value.emplace(T{}));
  }
  template <class... Cases>
  void fill(std::variant<Cases...>& value) {
    const std::array<std::variant<Cases...>, sizeof...(Cases)> cases{Cases{}...};
    value = cases[below(cases.size())];
    std::visit([this](auto& chosen) { this->fill(chosen); }, value);
  }
  template <class T>
  void fill(T& value) {
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(below(2));
    } else if constexpr (std::is_unsigned_v<T>) {
      value = static_cast<T>(number());
    } else {
      T::fields(value, *this);
    }
  }

  std::mt19937_64 random_;
};

}  // namespace rdzv
