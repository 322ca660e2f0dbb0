#include "daemon/core/job/host/inbox.hpp"

#include <utility>

namespace rdzv {
namespace {
constexpr size_t kPiecesJoined = 16;
}

void Inbox::add(const mesh::Data& data) {
  if (overflow_) return;
  Batch& batch =
      batches_.try_emplace({data.attempt, data.step, data.from}, ledger_, uid_).first->second;
  if (batch.state != Batch::State::kComing || data.piece != batch.pieces_seen) return;
  ledger_.charge(uid_, batch.pieces.emplace_back(Rope(data.bytes).to_bytes()));
  if (++batch.pieces_seen % kPiecesJoined == 0) join_latest(batch.pieces);
  if (data.last) batch.state = Batch::State::kWhole;
  if ((overflow_ = ledger_.check_memory(uid_, 0))) batches_.clear();
}

// Large buffers are freed one by one. Small ones would all go back to the system in one long call.
void Inbox::join_latest(std::vector<Bytes>& pieces) {
  Rope latest;
  for (auto piece = pieces.end() - kPiecesJoined; piece != pieces.end(); ++piece)
    latest.append(*piece);
  pieces.resize(pieces.size() - kPiecesJoined);
  ledger_.charge(uid_, pieces.emplace_back(latest.flatten()));
}

std::optional<std::vector<Bytes>> Inbox::take(mesh::AttemptId attempt, uint32_t step,
                                              mesh::HostIndex from) {
  const auto found = batches_.find({attempt, step, from});
  if (found == batches_.end() || found->second.state != Batch::State::kWhole) return std::nullopt;
  found->second.state = Batch::State::kTaken;
  return std::exchange(found->second.pieces, {});
}

void Inbox::keep_only(mesh::AttemptId attempt) {
  std::erase_if(batches_, [&](const auto& entry) { return std::get<0>(entry.first) != attempt; });
}

}  // namespace rdzv
