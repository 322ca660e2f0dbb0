#include "daemon/core/store/receipts.hpp"

#include <utility>

namespace rdzv::store {
namespace {
constexpr size_t kReceiptBytes = 192;
constexpr size_t kSettledAtOnce = 64;
}  // namespace

// A key that has been written again since gives no later value than its handle will hear of anyway.
std::optional<Entries> Receipts::find(OwnerId owner, const Write& write) const {
  const auto found = receipts_.find({owner, write.serial});
  if (found == receipts_.end() || found->second.entries.size() != write.items.size()) {
    return std::nullopt;
  }
  Entries answer{found->second.entries, true};
  for (size_t i = 0; i < write.items.size(); i++) {
    Entry& entry = answer.entries[i];
    entry.key = write.items[i].key;
    if (write.edit == Edit::kAdd || (!compares(write.edit) && entry.owned_since == 0)) continue;
    const Record* record = write.edit == Edit::kAppend ? table_.find(entry.key) : nullptr;
    entry.value = record != nullptr ? record->value : write.items[i].value;
  }
  return answer;
}

void Receipts::add(OwnerId owner, const Write& write, const Entries& answer) {
  if (write.serial == 0) return;
  Memo memo(parts_.journal, uid_);
  auto at = receipts_.lower_bound({owner, 0});
  for (size_t i = 0; i < kSettledAtOnce; i++) {
    if (at == receipts_.end() || at->first >= std::pair(owner, write.settled)) break;
    memo = std::move(at->second.memo);  // to write over, which is one change less
    at = receipts_.erase(at);
  }
  ReceiptRecord record{store_, owner, write.serial};
  record.entries.reserve(answer.entries.size());
  for (const Entry& entry : answer.entries) {
    record.entries.push_back({"", write.edit == Edit::kAdd ? entry.value : Value(), entry.revision,
                              entry.owned_since, entry.change});
  }
  memo.write(record);
  recall(std::move(record), std::move(memo));
}

bool Receipts::forget_one_of(OwnerId owner) {
  const auto found = receipts_.lower_bound({owner, 0});
  if (found == receipts_.end() || found->first.first != owner) return false;
  receipts_.erase(found);
  return true;
}

void Receipts::recall(ReceiptRecord record, Memo memo) {
  for (const Entry& entry : record.entries) parts_.ledger.charge(uid_, entry.value.data);
  Charge charge(parts_.ledger, uid_, kReceiptBytes + record.entries.capacity() * sizeof(Entry));
  receipts_.emplace(std::pair(record.owner, record.serial),
                    Receipt{std::move(record.entries), std::move(charge), std::move(memo)});
}

}  // namespace rdzv::store
