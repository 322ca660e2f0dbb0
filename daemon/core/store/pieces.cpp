#include "daemon/core/store/pieces.hpp"

namespace rdzv::store {
namespace {
constexpr size_t kPiece = 64 << 10;
constexpr size_t kLargestMessage = 64 << 20;
constexpr size_t kPieceOverhead = 512;
}  // namespace

void send_in_pieces(const Parts& parts, mesh::DaemonId to, Uid uid, Rope message) {
  if (to == parts.self.id || message.size() <= kPiece) {
    return parts.peers.send_in_turn(to, {uid, true, std::move(message)});
  }
  std::vector<Rope> pieces = std::move(message).split(kPiece);
  for (Rope& piece : pieces) {
    parts.peers.send_in_turn(to, {uid, &piece == &pieces.back(), std::move(piece)});
  }
}

// It is queued with those that were encoded, so they stay in order.
void send_to_self(const Parts& parts, Uid uid, Message message) {
  if (const auto* forward = std::get_if<Forward>(&message)) {
    parts.ledger.charge(uid, forward->request);
  }
  parts.scheduler.post([&loopback = parts.loopback, uid, message = std::move(message)]() mutable {
    loopback.take_own(uid, std::move(message));
  });
}

std::optional<Bytes> Assembler::add(mesh::DaemonId from, const mesh::StoreData& piece) {
  const std::pair key(from, piece.uid);
  if (!piece.last) {
    Unfinished& message = unfinished_.try_emplace(key, parts_, from, piece.uid).first->second;
    if (message.bytes.size() > kLargestMessage) throw ParseError("the message is too large");
    message.bytes.append(piece.bytes);
    message.charge.add(piece.bytes.size() + kPieceOverhead);
    return std::nullopt;
  }
  Rope whole;
  if (auto before = unfinished_.extract(key)) whole = std::move(before.mapped().bytes);
  whole.append(piece.bytes);
  Bytes bytes = std::move(whole).to_bytes();
  parts_.ledger.charge(piece.uid, bytes);
  return bytes;
}

void Assembler::forget(mesh::DaemonId peer) {
  unfinished_.erase(unfinished_.lower_bound({peer, 0}),
                    unfinished_.upper_bound({peer, UINT32_MAX}));
}

}  // namespace rdzv::store
