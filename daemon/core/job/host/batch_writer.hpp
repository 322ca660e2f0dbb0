// Writes one batch, and sends each piece of it as soon as it is full. Large payloads are
// shared with their source, not copied.
#pragma once

#include <functional>

#include "daemon/core/local/table.hpp"
#include "daemon/core/runtime/scheduler.hpp"

namespace rdzv {

// Appends a Part as an element of a list, up to its payload. With `to`, it is a Parcel.
void append_part_head(Rope& out, const PartRef& part, std::optional<Rank> to = std::nullopt);

class BatchWriter {
 public:
  static constexpr size_t kPieceSize = 64 << 10;
  using Send = std::function<void(uint32_t piece, bool last, const Rope& bytes)>;

  BatchWriter(Task& task, Ledger& ledger, Uid uid, Send send)
      : task_(task), ledger_(ledger), uid_(uid), send_(std::move(send)) {}

  Rope& piece() { return piece_; }
  void number(uint64_t value) {
    wire::Writer writer(piece_);
    writer(value);
  }
  // Takes up to a piece's worth of `bytes`. These throw Error if the quota has no room.
  void copy_some(Cursor& bytes);
  void finish() { send_piece(true); }

 private:
  void send_piece(bool last);

  Task& task_;
  Ledger& ledger_;
  Uid uid_;
  Send send_;
  Rope piece_;
  uint32_t sent_ = 0;
};

}  // namespace rdzv
