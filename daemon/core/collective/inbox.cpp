#include "daemon/core/collective/inbox.hpp"

#include <utility>

namespace rdzv {

void Inbox::add(const mesh::Data& data) {
  if (data.round < round_ || overflow_) return;
  Batch& batch =
      batches_.try_emplace({data.round, data.step, data.from}, ledger_, uid_).first->second;
  if (batch.state != Batch::State::kComing || data.piece != batch.pieces.size()) return;
  ledger_.charge(uid_, batch.pieces.emplace_back(Rope(data.bytes).to_bytes()));
  if (data.last) batch.state = Batch::State::kWhole;
  if ((overflow_ = ledger_.check_memory(uid_, 0))) batches_.clear();
}

std::optional<std::vector<Bytes>> Inbox::take(mesh::Round round, uint32_t step,
                                              mesh::HostIndex from) {
  const auto found = batches_.find({round, step, from});
  if (found == batches_.end() || found->second.state != Batch::State::kWhole) return std::nullopt;
  found->second.state = Batch::State::kTaken;
  return std::exchange(found->second.pieces, {});
}

void Inbox::begin(mesh::Round round) {
  round_ = round;
  batches_.erase(batches_.begin(), batches_.lower_bound({round, 0, 0}));
}

}  // namespace rdzv
