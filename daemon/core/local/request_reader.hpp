// Cuts a client's bytes into frames, each charged to its user from its first byte to its last use.
// A frame that is too large, or that the quota has no room for, is skipped and never held.
#pragma once

#include <optional>
#include <variant>

#include "daemon/core/runtime/ledger.hpp"
#include "proto/local.hpp"

namespace rdzv {

class RequestReader {
 public:
  // A frame this small is always read, or a user over its quota could not even leave or ask.
  static constexpr size_t kSmallFrame = 4096;

  struct Skipped {
    local::RequestId id = 0;      // of the request, if it had one
    std::optional<Error> reason;  // none if it was over the limit
    size_t limit = 0;
  };
  using Item = std::variant<std::monostate, Bytes, Skipped>;

  RequestReader(Ledger& ledger, Uid uid) : ledger_(ledger), uid_(uid), charge_(ledger, uid) {}

  // Consumes `input` up to the next frame's body, or as far as it takes to tell what is skipped.
  Item read(std::string_view& input, size_t limit);

 private:
  Item skip(std::optional<Error> reason, std::string_view input, size_t limit);
  Item identify(std::string_view more);

  Ledger& ledger_;
  Uid uid_;
  Charge charge_;
  FrameReader frames_;
  std::optional<Skipped> skipped_;  // until enough of it has come to tell its id
  std::string head_;
};

}  // namespace rdzv
