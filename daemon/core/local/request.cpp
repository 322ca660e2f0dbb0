#include "daemon/core/local/request.hpp"

#include <utility>

namespace rdzv {
namespace {

// A reply this small is always sent. A client that does not read is not read from either, so few
// of them can wait.
constexpr size_t kSmallReply = 2048;

size_t own_bytes(const Rope& frame) {
  size_t bytes = frame.size();
  for (const Bytes& piece : frame.shared()) bytes -= piece.needs_lease() ? 0 : piece.size();
  return bytes;
}

}  // namespace

bool Request::reply(Rope frame) {
  const size_t bytes = own_bytes(frame);
  const auto error = bytes > kSmallReply ? ledger_.check_reply(uid_, bytes) : std::nullopt;
  send(error ? local::encode(local::Failure{*error, true}) : std::move(frame));
  return !error;
}

void Request::fail(const Error& error) {
  Rope frame = local::encode(local::Failure{error});
  if (frame.size() > kSmallReply && ledger_.check_reply(uid_, frame.size())) {
    frame = local::encode(local::Failure{{error.code, error.message.substr(0, kSmallReply / 2)}});
  }
  send(std::move(frame));
}

void Request::commit() {
  if (!std::exchange(committed_, true)) reply(local::Committed{});
}

void Request::send(Rope frame) {
  if (id_ != 0) frame = local::answer_frame(id_, std::move(frame));
  ledger_.charge(uid_, frame);
  io_.perform(action::Send{connection_, std::move(frame)});
}

}  // namespace rdzv
