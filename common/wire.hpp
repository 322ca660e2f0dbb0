// A binary encoding for plain structs. A struct lists its members once:
//
//   static void fields(auto& self, auto& visit) { visit(self.rank, self.name); }
//
// Integers, enums and booleans are LEB128. Strings and structs are a length and then their bytes;
// vectors are a count and then their elements, and an optional is a vector of at most one. A reader
// ignores the bytes past the last member that it knows, and a member that is absent reads as zero
// or empty. So every struct can grow at its end.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "common/bytes.hpp"
#include "common/parse_error.hpp"

namespace rdzv::wire {

template <class T>
concept Scalar = std::is_unsigned_v<T> || std::is_enum_v<T>;

// A list that stays encoded, so that reading a message costs no memory for each element. It
// travels like a vector of T.
template <class T>
struct Packed {
  size_t count = 0;
  Bytes elements;
};

// Stands in for a Rope, to learn a struct's length before writing it.
struct Length {
  size_t total = 0;
  size_t large = 0;  // what a Rope will probably share, and so needs no room for
  void append(char /*byte*/) { total++; }
  void append(const auto& bytes) {
    total += bytes.size();
    if (bytes.size() >= Rope::kWorthSharing) large += bytes.size();
  }
};

inline void append_number(Length& length, uint64_t value) {
  length.total += (static_cast<unsigned>(std::bit_width(value | 1)) + 6) / 7;
}
void append_number(Rope& out, uint64_t value);

template <class Sink>
class Writer {
 public:
  explicit Writer(Sink& sink) : sink_(sink) {}

  void operator()(const auto&... values) { (write(values), ...); }

 private:
  void number(uint64_t value) { append_number(sink_, value); }
  void sized(const auto& bytes) {
    number(bytes.size());
    sink_.append(bytes);
  }
  void write(const std::string& text) { sized(std::string_view(text)); }
  void write(const Bytes& bytes) { sized(bytes); }
  void write(const Rope& rope) { sized(rope); }
  template <size_t N>
  void write(const std::array<uint8_t, N>& bytes) {
    sink_.append(std::string_view(reinterpret_cast<const char*>(bytes.data()), N));
  }
  template <class T>
  void write(const std::vector<T>& items) {
    number(items.size());
    for (const T& item : items) write(item);
  }
  template <class T>
  void write(const std::optional<T>& item) {
    number(item ? 1 : 0);
    if (item) write(*item);
  }
  template <class T>
  void write(const Packed<T>& list) {
    number(list.count);
    sink_.append(list.elements);
  }
  template <class T>
  void write(const T& value) {
    if constexpr (Scalar<T>) {
      number(static_cast<uint64_t>(value));
    } else {
      Length length;
      Writer<Length> counter(length);
      T::fields(value, counter);
      number(length.total);
      if constexpr (std::is_same_v<Sink, Length>) {  // or the work would double with each level
        sink_.total += length.total;
        sink_.large += length.large;
      } else {
        T::fields(value, *this);
      }
    }
  }

  Sink& sink_;
};

// What `write` appends to the sink that it is given, with room made beforehand.
Rope written_by(const auto& write) {
  Length length;
  write(length);
  Rope out;
  out.reserve(length.total - length.large);
  write(out);
  return out;
}

// Reads a number from the bytes that `next` gives. Throws ParseError.
uint64_t read_number(uint64_t max, auto next) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(next());
    value |= uint64_t{byte & 0x7fU} << shift;
    if (value > max || (shift == 63 && byte > 1)) break;
    if (byte < 0x80) return value;
  }
  throw ParseError("a number in the message is out of range");
}

// Throws ParseError. Memory grows with the bytes read, never with a count that they announce.
class Reader {
 public:
  static constexpr size_t kLongestList = 1 << 24;

  explicit Reader(Bytes bytes, size_t longest_list = kLongestList)
      : bytes_(std::move(bytes)), longest_list_(longest_list), end_(bytes_.size()) {}

  void operator()(auto&&... values) { (read(values), ...); }

 private:
  uint64_t number(uint64_t max) {
    const uint8_t first = at_ < end_ ? bytes_.view()[at_] : 0x80;
    if (first >= 0x80 || first > max) return long_number(max);
    at_++;
    return first;
  }
  uint64_t long_number(uint64_t max);
  size_t length();
  // An element that was announced cannot be absent.
  void require_more() const;
  std::string_view take(size_t count);

  void read(std::string& text) { text = take(length()); }
  void read(Bytes& bytes);
  void read(Rope& rope);
  template <size_t N>
  void read(std::array<uint8_t, N>& bytes) {
    bytes = {};
    if (at_ < end_) take(N).copy(reinterpret_cast<char*>(bytes.data()), N);
  }
  template <class T>
  void read(std::vector<T>& items) {
    const size_t count = length();
    if (count > longest_list_) throw ParseError("a list in the message is too long");
    items.reserve(std::min<size_t>(count, 1024));
    for (size_t i = 0; i < count; i++) {
      require_more();
      read(items.emplace_back());
    }
  }
  template <class T>
  void read(std::optional<T>& item) {
    if (number(1) == 0) return;
    require_more();
    read(item.emplace(T{}));
  }
  template <class T>
  void read(Packed<T>& list) {
    list.count = length();
    const size_t start = at_;
    for (size_t i = 0; i < list.count; i++) {
      require_more();
      take(length());
    }
    list.elements = bytes_.slice(start, at_ - start);
  }
  template <class T>
  void read(T& value) {
    if constexpr (std::is_enum_v<T>) {
      // A C enum's range ends at INT32_MAX, whatever type the compiler gives it.
      constexpr uint64_t kWidest = std::numeric_limits<std::underlying_type_t<T>>::max();
      value = static_cast<T>(number(kWidest < INT32_MAX ? kWidest : INT32_MAX));
    } else if constexpr (Scalar<T>) {
      value = static_cast<T>(number(std::numeric_limits<T>::max()));
    } else {
      const size_t size = length();
      const size_t outer_end = end_;
      end_ = at_ + size;
      T::fields(value, *this);
      at_ = end_;
      end_ = outer_end;
    }
  }

  Bytes bytes_;
  size_t longest_list_;
  size_t at_ = 0;
  size_t end_;
};

}  // namespace rdzv::wire
