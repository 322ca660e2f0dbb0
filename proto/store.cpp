#include "proto/store.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/overloaded.hpp"
#include "common/text.hpp"

namespace rdzv::store {
namespace {

Rope encode_any(const auto& variant) {
  return std::visit([](const auto& message) { return encode_message(message); }, variant);
}

void check_count(size_t count) {
  if (count <= kMostKeys) return;
  throw Error(RDZV_TOO_LARGE,
              fmt::format("{} keys in one call are over the limit of {}", count, kMostKeys));
}

uint64_t size_of(const Value& value) {
  if (value.kind <= Kind::kJson) return value.data.size();
  throw Error(RDZV_UNSUPPORTED, "a value is of an unknown kind. Upgrade the daemon");
}

uint64_t size_of(const Write& write) {
  if (write.edit > Edit::kReclaim) {
    throw Error(RDZV_UNSUPPORTED, "this daemon does not know that kind of write. Upgrade it");
  }
  check_count(write.items.size());
  if ((write.edit != Edit::kSet || write.backlog != 0) && write.items.size() != 1) {
    throw Error(RDZV_INVALID_ARGUMENT, "only a set can have other than one key");
  }
  if (write.backlog != 0 &&
      (!write.owned || (write.edit != Edit::kSet && write.edit != Edit::kReclaim))) {
    throw Error(RDZV_INVALID_ARGUMENT, "a listener is an owned key that is set");
  }
  uint64_t bytes = size_of(write.expected);
  for (const Item& item : write.items) {
    check_key(item.key);
    bytes += size_of(item.value);
  }
  return bytes;
}

}  // namespace

std::optional<Request> decode_request(const Bytes& bytes) {
  return decode_message<Request>(bytes, kLongestList);
}

// A set of ranks may be a longer list.
std::optional<Reply> decode_reply(const Bytes& bytes) { return decode_message<Reply>(bytes); }

Rope encode(const Request& request) { return encode_any(request); }
Rope encode(const Reply& reply) { return encode_any(reply); }

void check_key(const std::string& key) {
  if (key.size() > kLongestKey) {
    throw Error(RDZV_TOO_LARGE,
                fmt::format("a key of {} bytes is over the limit of {}", key.size(), kLongestKey));
  }
  if (key.find('\0') != std::string::npos) {
    throw Error(RDZV_INVALID_ARGUMENT, "a key cannot hold a NUL");
  }
}

std::optional<Error> check_request(const Request& request, uint64_t largest_values,
                                   const std::string& host) try {
  uint64_t bytes = 0;
  std::visit(Overloaded{[](const Read& read) {
                          check_count(read.keys.size());
                          std::ranges::for_each(read.keys, check_key);
                        },
                        [&](const Write& write) { bytes = size_of(write); },
                        [](const Watch& watch) { check_key(watch.prefix); },
                        [](const Accept& accept) { check_key(accept.name); },
                        [&](const Connect& connect) {
                          check_key(connect.name);
                          if (connect.side != 0 && !connects(connect.side)) {
                            throw Error(RDZV_INVALID_ARGUMENT, "a side that connects is odd");
                          }
                          bytes = size_of(connect.value);
                        },
                        [&](const Respond& respond) { bytes = size_of(respond.value); },
                        [](const auto& /*other*/) {}},
             request);
  if (bytes > largest_values) return values_too_large(bytes, largest_values, host);
  return std::nullopt;
} catch (const Error& error) {
  return error;
}

Error values_too_large(uint64_t bytes, uint64_t largest_values, const std::string& host) {
  return {RDZV_TOO_LARGE,
          fmt::format("{} bytes of values are over the limit of {} ({})", bytes,
                      format_size(largest_values),
                      largest_values >= kLargestValues
                          ? "the most that a store takes"
                          : "max-payload in the configuration of the daemon on " + host)};
}

std::string name_for_job(uint64_t id, std::string_view job) {
  return name_with_secret(fmt::format("{:016x}", id), digest_of(job));
}

}  // namespace rdzv::store
