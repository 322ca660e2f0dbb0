#include "proto/error.hpp"

#include <array>

namespace rdzv {
namespace {

struct CodeRow {
  rdzv_code code;
  const char* name;
  int exit_status;
};

constexpr std::array kTable{
    CodeRow{RDZV_OK, "ok", 0},
    CodeRow{RDZV_PENDING, "pending", 1},
    CodeRow{RDZV_INVALID_ARGUMENT, "invalid_argument", 2},
    CodeRow{RDZV_INVALID_RANK, "invalid_rank", 2},
    CodeRow{RDZV_BAD_JSON, "bad_json", 2},
    CodeRow{RDZV_IO, "io", 1},
    CodeRow{RDZV_TOO_LARGE, "too_large", 6},
    CodeRow{RDZV_TIMEOUT, "timeout", 3},
    CodeRow{RDZV_NO_DAEMON, "no_daemon", 4},
    CodeRow{RDZV_PEER_FAILED, "peer_failed", 5},
    CodeRow{RDZV_MISMATCH, "mismatch", 5},
    CodeRow{RDZV_DUPLICATE_RANK, "duplicate_rank", 5},
    CodeRow{RDZV_DENIED, "denied", 6},
    CodeRow{RDZV_LIMIT, "limit", 6},
    CodeRow{RDZV_CANCELLED, "cancelled", 1},
    CodeRow{RDZV_UNSUPPORTED, "unsupported", 2},
    CodeRow{RDZV_NOT_FOUND, "not_found", 1},
    CodeRow{RDZV_VERBS, "verbs", 1},
    CodeRow{RDZV_INTERNAL, "internal", 1},
    CodeRow{RDZV_KEY_OWNED, "key_owned", 5},
    CodeRow{RDZV_STORE_LOST, "store_lost", 5},
    CodeRow{RDZV_EVICTED, "evicted", 5},
};

CodeRow row_of(rdzv_code code) {
  for (const CodeRow& known : kTable) {
    if (known.code == code) return known;
  }
  return {code, "unknown", 1};
}

}  // namespace

const char* code_name(rdzv_code code) { return row_of(code).name; }

int exit_status(rdzv_code code) { return row_of(code).exit_status; }

}  // namespace rdzv
