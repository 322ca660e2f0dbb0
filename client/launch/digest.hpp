// Short stand-ins for long texts and for secrets. Ranks of different releases must agree on them.
#pragma once

#include "client/launch/environment.hpp"

namespace rdzv {

// FNV-1a, as 16 hexadecimal digits, for a job's name. It is not cryptographic.
std::string digest(std::string_view text);
// The same as a number, which is never 0.
inline uint64_t hash_of(std::string_view text) {
  return std::stoull(digest(text), nullptr, 16) | 1;
}

// SHA-256 (FIPS 180-4), as 64 hexadecimal digits. The client library links no library that has it.
std::string sha256(std::string_view bytes);

constexpr const char* kSecretVariable = "RDMA_RENDEZVOUS_SECRET";

// Of a job's or a store's secret, which is `option`, or if that is null the variable. Only this
// leaves the process, as part of the name. Empty if there is no secret. Throws Error.
std::string secret_digest(const char* option, const Environment& environment);

}  // namespace rdzv
