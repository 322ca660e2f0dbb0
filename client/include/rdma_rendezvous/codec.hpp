// How a C++ value becomes a payload. Specialise Codec for a type of your own:
//
//   template <>
//   struct rdma_rendezvous::Codec<Mine> {
//     static constexpr rdzv_kind kind = RDZV_JSON;  // or RDZV_BYTES
//     static std::string encode(const Mine& value);
//     static Mine decode(std::string_view payload);  // throws if it cannot
//   };
#pragma once

#include <rdma_rendezvous/rendezvous.h>

#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>
#if __cplusplus >= 202002L && __has_include(<span>)
#include <span>
#endif

namespace rdma_rendezvous {
inline namespace v1_0 {

// JSON text, carried as it is.
struct Json {
  std::string text;
};

namespace codec_detail {

// Whether it is known to hold an address, which would mean nothing to another process.
template <class T>
struct Points : std::is_pointer<T> {};
template <class T>
struct Points<const T> : Points<T> {};
template <class T, size_t N>
struct Points<std::array<T, N>> : Points<T> {};
template <class T>
struct Points<std::optional<T>> : Points<T> {};
template <class T, class Traits>
struct Points<std::basic_string_view<T, Traits>> : std::true_type {};
#ifdef __cpp_lib_span
template <class T, size_t N>
struct Points<std::span<T, N>> : std::true_type {};
#endif

// Padding holds whatever was in that memory before.
template <class T>
std::string bytes_of(const T* values, size_t count) {
  const auto* first = reinterpret_cast<const char*>(values);
  std::string bytes(first, first + count * sizeof(T));
#ifdef __has_builtin
#if __has_builtin(__builtin_clear_padding)
  if constexpr (std::is_class_v<T> && !std::has_unique_object_representations_v<T>) {
    struct Storage {
      alignas(T) char mask[sizeof(T)];
    };
    const auto storage = std::make_unique<Storage>();
    std::memset(storage->mask, -1, sizeof(T));
    __builtin_clear_padding(reinterpret_cast<std::remove_cv_t<T>*>(storage->mask));
    for (size_t at = 0; at < bytes.size(); at += sizeof(T)) {
      for (size_t i = 0; i < sizeof(T); i++) bytes[at + i] &= storage->mask[i];
    }
  }
#endif
#endif
  return bytes;
}

}  // namespace codec_detail

// By default a value travels as its bytes in memory, so the hosts must agree on its layout and byte
// order. Padding travels as zeros where the compiler can find it, as GCC can from release 11.
template <class T>
struct Codec {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_array_v<T> &&
                    !codec_detail::Points<T>::value,
                "pass a std::string or a plain struct, or specialise rdma_rendezvous::Codec");
  static constexpr rdzv_kind kind = RDZV_BYTES;

  static std::string encode(const T& value) {
    return codec_detail::bytes_of(std::addressof(value), 1);
  }
  static T decode(std::string_view payload) {
    if (payload.size() != sizeof(T)) {
      throw std::length_error("it has " + std::to_string(payload.size()) + " bytes, not " +
                              std::to_string(sizeof(T)));
    }
    T value;
    std::memcpy(&value, payload.data(), sizeof value);
    return value;
  }
};

template <class T>
struct Codec<std::vector<T>> {
  static_assert(std::is_trivially_copyable_v<T> && !codec_detail::Points<T>::value,
                "specialise rdma_rendezvous::Codec for this vector");
  static constexpr rdzv_kind kind = RDZV_BYTES;

  static std::string encode(const std::vector<T>& values) {
    return codec_detail::bytes_of(values.data(), values.size());
  }
  static std::vector<T> decode(std::string_view payload) {
    if (payload.size() % sizeof(T) != 0) {
      throw std::length_error("its " + std::to_string(payload.size()) +
                              " bytes are not a multiple of " + std::to_string(sizeof(T)));
    }
    std::vector<T> values(payload.size() / sizeof(T));
    if (!values.empty()) std::memcpy(values.data(), payload.data(), payload.size());
    return values;
  }
};

template <>
struct Codec<std::string> {
  static constexpr rdzv_kind kind = RDZV_BYTES;
  static std::string encode(const std::string& value) { return value; }
  static std::string decode(std::string_view payload) { return std::string(payload); }
};

template <>
struct Codec<Json> {
  static constexpr rdzv_kind kind = RDZV_JSON;
  static std::string encode(const Json& value) { return value.text; }
  static Json decode(std::string_view payload) { return {std::string(payload)}; }
};

}  // namespace v1_0
}  // namespace rdma_rendezvous
