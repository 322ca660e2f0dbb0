// The one error table, shared by the wire, the C and C++ APIs and the exit codes.
#pragma once

#include <rdma_rendezvous/codes.h>

#include <cstdint>
#include <exception>
#include <string>

#include "proto/rank_set.hpp"

namespace rdzv {

// Thrown in clients, passed as a value in the daemon, and sent as it is.
struct Error : std::exception {
  Error() = default;
  Error(rdzv_code why, std::string text, RankSet concerned = {})
      : code(why), message(std::move(text)), ranks(std::move(concerned)) {}
  const char* what() const noexcept override { return message.c_str(); }

  rdzv_code code = RDZV_INTERNAL;
  std::string message;
  RankSet ranks;

  static void fields(auto& self, auto& visit) { visit(self.code, self.message, self.ranks); }
};

inline size_t footprint(const Error& error) {
  return error.message.capacity() + error.ranks.footprint();
}

// The name in JSON output and metrics, such as "timeout".
const char* code_name(rdzv_code code);
int exit_status(rdzv_code code);

}  // namespace rdzv
