#include "daemon/core/runtime/cursor.hpp"

#include <algorithm>

#include "common/wire.hpp"

namespace rdzv {

Cursor::Cursor(std::span<const Bytes> pieces) : piece_(pieces.data()) {
  for (const Bytes& piece : pieces) left_ += piece.size();
}

std::string_view Cursor::run() {
  if (left_ == 0) throw ParseError("the message is cut short");
  for (; offset_ == piece_->size(); offset_ = 0) piece_++;
  return piece_->view().substr(offset_, left_);
}

uint64_t Cursor::number(uint64_t max) {
  return wire::read_number(max, [this] {
    const char byte = run()[0];
    skip(1);
    return byte;
  });
}

Cursor Cursor::take(uint64_t count) {
  if (count > left_) throw ParseError("the message is cut short");
  const Cursor taken(piece_, offset_, count);
  for (const uint64_t end = left_ - count; left_ > end;) skip(std::min(run().size(), left_ - end));
  return taken;
}

uint64_t Cursor::move_to(Rope& out, uint64_t limit) {
  limit = std::min(limit, left_);
  for (const uint64_t end = left_ - limit; left_ > end;) {
    const std::string_view bytes = run().substr(0, left_ - end);
    if (bytes.size() < Rope::kWorthSharing) {
      out.append(bytes);
    } else {
      out.append(piece_->slice(offset_, bytes.size()));
    }
    skip(bytes.size());
  }
  return limit;
}

std::string Cursor::text() const {
  Rope out;
  Cursor(*this).move_to(out, left_);
  return out.flatten();
}

}  // namespace rdzv
