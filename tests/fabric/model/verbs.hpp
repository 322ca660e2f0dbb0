// libibverbs's declarations, which give the model's definitions C linkage and export them.
#pragma once

#pragma GCC visibility push(default)
#include <infiniband/verbs.h>
#pragma GCC visibility pop

#include <cerrno>
#include <cstddef>
#include <cstdint>

#undef ibv_query_port
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace model {

// A device has one port.
struct Device : ibv_device {
  uint32_t port;  // its place in Wiring::ports
  uint64_t guid;
};

inline uint32_t port_of(const ibv_context* context) {
  return static_cast<const Device*>(context->device)->port;
}

inline std::nullptr_t fail(int error) {
  errno = error;
  return nullptr;
}

}  // namespace model
