// A job's or a store's secret. Only its digest leaves the process, as part of the name.
#pragma once

#include <string>

#include "client/launch/environment.hpp"

namespace rdzv {

constexpr const char* kSecretVariable = "RDMA_RENDEZVOUS_SECRET";

// Of `option`, or if that is null of the variable. Empty if there is no secret. Throws Error.
std::string secret_digest(const char* option, const Environment& environment);

}  // namespace rdzv
