#include "client/launch/secret.hpp"

#include <fmt/core.h>

#include "client/launch/sha256.hpp"
#include "proto/job.hpp"

namespace rdzv {

std::string secret_digest(const char* option, const Environment& environment) {
  const char* given = option != nullptr ? option : environment.get(kSecretVariable);
  if (given == nullptr) return "";
  // A secret often passes through a file, which adds a line end for some ranks and not for others.
  const std::string_view secret = trim(given);
  // Elsewhere empty means unset. Here that would leave open a job that was meant to be closed.
  if (secret.empty()) {
    throw Error(RDZV_INVALID_ARGUMENT,
                fmt::format("{} is empty. Give a secret, or leave it unset to have none",
                            option != nullptr ? "the secret" : kSecretVariable));
  }
  return sha256(fmt::format("rdma-rendezvous secret\n{}", secret)).substr(0, kDigestLength);
}

}  // namespace rdzv
