#pragma once

#include <rdma_rendezvous/rendezvous.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace rdma_rendezvous {
// It stays in v1_0, so that code built on any 1.x header catches the same type.
inline namespace v1_0 {

using Rank = uint32_t;

// What every call throws.
class Error : public std::runtime_error {
 public:
  Error(rdzv_code code, const std::string& message, std::vector<Rank> ranks = {})
      : std::runtime_error(message), code_(code), ranks_(std::move(ranks)) {}

  rdzv_code code() const noexcept { return code_; }
  // The ranks at fault, in ascending order; for a timeout, the missing ones.
  const std::vector<Rank>& ranks() const noexcept { return ranks_; }
  int exit_status() const noexcept { return rdzv_code_exit_status(code_); }

 private:
  rdzv_code code_;
  std::vector<Rank> ranks_;
};

namespace detail {

// Calls a C function whose last parameter is the error, and throws if it fails.
template <class Function, class... Arguments>
rdzv_code call(Function function, Arguments... arguments) {
  rdzv_error* error = nullptr;
  const rdzv_code code = function(arguments..., &error);
  if (code == RDZV_OK || code == RDZV_PENDING) return code;
  const std::unique_ptr<rdzv_error, void (*)(rdzv_error*)> owner(error, rdzv_error_free);
  size_t count = 0;
  const Rank* ranks = rdzv_error_ranks(error, &count);
  throw Error(code, rdzv_error_message(error), {ranks, ranks + count});
}

}  // namespace detail
}  // namespace v1_0
}  // namespace rdma_rendezvous
