#include "proto/error.hpp"

#include <array>

namespace rdzv {
namespace {

struct Row {
  rdzv_code code;
  const char* name;
  int exit_status;
};

constexpr std::array kTable{
    Row{RDZV_OK, "ok", 0},
    Row{RDZV_PENDING, "pending", 1},
    Row{RDZV_INVALID_ARGUMENT, "invalid_argument", 2},
    Row{RDZV_INVALID_RANK, "invalid_rank", 2},
    Row{RDZV_BAD_JSON, "bad_json", 2},
    Row{RDZV_IO, "io", 1},
    Row{RDZV_TOO_LARGE, "too_large", 6},
    Row{RDZV_TIMEOUT, "timeout", 3},
    Row{RDZV_NO_DAEMON, "no_daemon", 4},
    Row{RDZV_PEER_FAILED, "peer_failed", 5},
    Row{RDZV_MISMATCH, "mismatch", 5},
    Row{RDZV_DUPLICATE_RANK, "duplicate_rank", 5},
    Row{RDZV_DENIED, "denied", 6},
    Row{RDZV_LIMIT, "limit", 6},
    Row{RDZV_CANCELLED, "cancelled", 1},
    Row{RDZV_UNSUPPORTED, "unsupported", 2},
    Row{RDZV_NOT_FOUND, "not_found", 1},
    Row{RDZV_VERBS, "verbs", 1},
    Row{RDZV_INTERNAL, "internal", 1},
    Row{RDZV_KEY_OWNED, "key_owned", 5},
    Row{RDZV_STORE_LOST, "store_lost", 5},
    Row{RDZV_EVICTED, "evicted", 5},
};

Row row(rdzv_code code) {
  for (const Row& known : kTable) {
    if (known.code == code) return known;
  }
  return {code, "unknown", 1};
}

}  // namespace

const char* code_name(rdzv_code code) { return row(code).name; }

int exit_status(rdzv_code code) { return row(code).exit_status; }

}  // namespace rdzv
