#include "daemon/core/job/host/batch_writer.hpp"

#include <utility>

namespace rdzv {

void append_part_head(Rope& out, const PartRef& part, std::optional<Rank> to) {
  const auto write = [&](auto& sink) {
    wire::Writer writer(sink);
    if (to) writer(*to);
    writer(part.rank, part.kind, part.size);
  };
  wire::Length head;
  write(head);
  wire::Writer writer(out);
  writer(head.total + part.size);
  write(out);
}

void BatchWriter::copy_some(Cursor& bytes) {
  if (piece_.size() >= kPieceSize) send_piece(false);
  bytes.move_to(piece_, kPieceSize - piece_.size());
}

void BatchWriter::send_piece(bool last) {
  task_.spend(piece_.own_footprint() * kEffortPerByte);
  if (piece_.size() >= Rope::kWorthSharing) ledger_.charge(uid_, piece_);
  if (auto error = ledger_.check_memory(uid_, 0)) throw Error(std::move(*error));
  send_(sent_++, last, std::exchange(piece_, {}));
}

}  // namespace rdzv
