// Turns the exceptions of a C function's body into its code and its error.
#pragma once

#include <unistd.h>

#include <rdma_rendezvous/error.hpp>

#include "proto/error.hpp"

namespace rdzv::verbs {

template <class Body>
rdzv_code guard(rdzv_error** error, Body body) noexcept {
  const auto fail = [&](rdzv_code code, const char* message, const std::vector<uint32_t>& ranks) {
    if (error != nullptr) *error = rdzv_error_new(code, message, ranks.data(), ranks.size());
    return code;
  };
  if (error != nullptr) *error = nullptr;
  try {
    body();
    return RDZV_OK;
  } catch (const Error& failure) {
    return fail(failure.code, failure.what(), failure.ranks.list());
  } catch (const rdma_rendezvous::Error& failure) {
    return fail(failure.code(), failure.what(), failure.ranks());
  } catch (const std::exception& failure) {
    return fail(RDZV_INTERNAL, failure.what(), {});
  }
}

// A forked child shares its parent's devices, so it would destroy the parent's queue pairs.
template <class Handle>
void free_in_owner(Handle* handle) {
  if (handle != nullptr && handle->owner == getpid()) delete handle;
}

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer != nullptr) return pointer;
  throw Error(RDZV_INVALID_ARGUMENT, std::string("the argument `") + name + "` is NULL");
}

}  // namespace rdzv::verbs
