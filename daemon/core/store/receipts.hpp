// The answers to the writes that a root has applied, for as long as their handles may repeat them.
#pragma once

#include "daemon/core/store/table.hpp"

namespace rdzv::store {

class Receipts {
 public:
  Receipts(const Parts& parts, Uid uid, StoreId store, Table& table)
      : parts_(parts), uid_(uid), store_(store), table_(table) {}

  // The answer, if that write has been applied before.
  std::optional<Entries> find(OwnerId owner, const Write& write) const;
  // Also drops some of those that the write says are settled.
  void add(OwnerId owner, const Write& write, const Entries& answer);
  // False if that handle had none.
  bool forget_one_of(OwnerId owner);
  void recall(ReceiptRecord record, Memo memo);

 private:
  struct Receipt {
    std::vector<Entry> entries;
    Charge charge;
    Memo memo;
  };

  const Parts parts_;
  const Uid uid_;
  const StoreId store_;
  Table& table_;
  std::map<std::pair<OwnerId, uint64_t>, Receipt> receipts_;
};

}  // namespace rdzv::store
