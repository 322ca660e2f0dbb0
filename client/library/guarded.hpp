// Turns the exceptions of a C function's body into its code and its error.
#pragma once

#include <rdma_rendezvous/rendezvous.h>

#include <new>
#include <string>
#include <vector>

#include "proto/error.hpp"

struct rdzv_error {
  rdzv_code code;
  std::string message;
  std::vector<uint32_t> ranks;
};

namespace rdzv {

// The one error that can be reported without memory. It is never freed.
inline rdzv_error* out_of_memory() {
  static rdzv_error error{RDZV_INTERNAL, "out of memory", {}};
  return &error;
}

inline rdzv_code report(const std::exception& cause, rdzv_error** out) {
  const auto* known = dynamic_cast<const rdzv::Error*>(&cause);
  const rdzv_code code = known != nullptr ? known->code : RDZV_INTERNAL;
  if (out == nullptr) return code;
  *out = out_of_memory();
  if (dynamic_cast<const std::bad_alloc*>(&cause) != nullptr) return code;
  try {
    *out = new rdzv_error{code, cause.what(),
                          known != nullptr ? known->ranks.list() : std::vector<uint32_t>()};
    return code;
  } catch (const std::bad_alloc&) {
    return RDZV_INTERNAL;
  }
}

// Everything that we throw is a std::exception. Catching more would also catch pthread_cancel's
// unwinding, and abort the process.
template <class Body>
rdzv_code guarded(rdzv_error** error, Body body) {
  if (error != nullptr) *error = nullptr;
  try {
    return body();
  } catch (const std::exception& cause) {
    return report(cause, error);
  }
}

}  // namespace rdzv
