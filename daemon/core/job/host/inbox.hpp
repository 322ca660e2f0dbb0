// A job's data from other hosts, in the pieces that it came in. It may come before the root's word
// that the attempt has begun, and a piece may come twice.
#pragma once

#include <map>
#include <optional>
#include <tuple>

#include "daemon/core/runtime/ledger.hpp"

namespace rdzv {

class Inbox {
 public:
  Inbox(Ledger& ledger, Uid uid) : ledger_(ledger), uid_(uid) {}

  void add(const mesh::Data& data);
  // The batch, if all of it is here.
  std::optional<std::vector<Bytes>> take(mesh::AttemptId attempt, uint32_t step,
                                         mesh::HostIndex from);
  void keep_only(mesh::AttemptId attempt);
  void clear() { batches_.clear(); }
  // Set once the quota was passed, after which it holds nothing.
  const std::optional<Error>& overflow() const { return overflow_; }

 private:
  struct Batch {
    enum class State : uint8_t { kComing, kWhole, kTaken };
    Batch(Ledger& ledger, Uid uid) : charge(ledger, uid, 2 * sizeof(Batch)) {}
    Charge charge;
    State state = State::kComing;
    uint32_t pieces_seen = 0;
    std::vector<Bytes> pieces;
  };

  void join_latest(std::vector<Bytes>& pieces);

  Ledger& ledger_;
  Uid uid_;
  std::map<std::tuple<mesh::AttemptId, uint32_t, mesh::HostIndex>, Batch> batches_;
  std::optional<Error> overflow_;
};

}  // namespace rdzv
