#include "daemon/core/store/writes.hpp"

#include <fmt/core.h>

#include <utility>

#include "common/text.hpp"

namespace rdzv::store {
namespace {

constexpr size_t kWriteBytes = 512;
constexpr size_t kOwnerBytes = 384;
constexpr size_t kSettledKeysAtOnce = 256;

// With its place among the listeners.
size_t owned_bytes(const std::string& key) { return 2 * (80 + key.size()); }

uint64_t bytes_of(const Write& write) {
  uint64_t bytes = kWriteBytes + write.items.capacity() * sizeof(Item);
  for (const Item& item : write.items) bytes += item.key.capacity() + 16;
  return bytes;
}

}  // namespace

Writes::Owner::Owner(Ledger& ledger, Uid uid) : charge(ledger, uid, kOwnerBytes) {}

Writes::Writes(const Parts& parts, Uid uid, Neighbours neighbours)
    : parts_(parts), uid_(uid), with_(std::move(neighbours)) {}

void Writes::submit(Caller caller, Write write) {
  if (const std::optional<Entries> answer = with_.receipts.find(caller.first, write)) {
    return with_.replies.reply(caller, *answer, true);
  }
  const uint64_t bytes = bytes_of(write);
  // The values came in a buffer that is charged already.
  uint64_t growth = bytes;
  for (const Item& item : write.items) {
    growth +=
        2 * Table::kRecordBytes + parts_.journal.cost(item.key.size() + item.value.data.size());
  }
  const bool may_grow = !deletes(write.edit) && (write.edit != Edit::kReclaim || write.or_absent);
  if (may_grow && parts_.ledger.check_memory(uid_, growth)) {
    with_.feeds.shed();
    if (auto error = parts_.ledger.check_memory(uid_, growth)) {
      return with_.replies.fail(caller, *error);
    }
  }
  add(caller, std::move(write), bytes);
}

void Writes::add(Caller caller, Write write, uint64_t bytes) {
  const Id id = parts_.scheduler.next_serial();
  pending_.emplace(id, Pending{caller, std::move(write), Charge(parts_.ledger, uid_, bytes)});
  if (caller.second != 0) by_caller_[caller] = id;
  attempt(id);
}

void Writes::cancel(Caller caller) {
  if (const auto found = by_caller_.find(caller); found != by_caller_.end()) remove(found->second);
}

void Writes::on_vouched(Id id) {
  const auto found = pending_.find(id);
  if (found == pending_.end() || found->second.challenged == 0) return;
  found->second.vouched = found->second.challenged;
  wake(id);
}

void Writes::set_standing(OwnerId owner, Standing standing) {
  const auto found = owners_.find(owner);
  if (found == owners_.end()) return;
  Owner& changed = found->second;
  changed.standing = standing;
  changed.unsettled.reset();
  if (standing != Standing::kAlive || changed.shelved > 0) changed.unsettled = "";
  for (const Id id : changed.challengers) wake(id);
}

bool Writes::settle_some(OwnerId owner) {
  const auto found = owners_.find(owner);
  if (found == owners_.end()) return false;
  std::optional<std::string>& next = found->second.unsettled;
  if (!next) return false;
  const std::set<std::string>& keys = found->second.keys;
  Write write{Edit::kRelease};
  auto at = keys.lower_bound(*next);
  for (; at != keys.end() && write.items.size() < kSettledKeysAtOnce; ++at) {
    write.items.push_back({*at});
  }
  next = at != keys.end() ? std::optional(*at) : std::nullopt;
  const uint64_t bytes = bytes_of(write);
  add({owner, 0}, std::move(write), bytes);
  return true;
}

bool Writes::has_shelved_keys(OwnerId owner) const {
  const auto found = owners_.find(owner);
  return found != owners_.end() && found->second.shelved > 0;
}

std::set<std::string> Writes::listeners_of(OwnerId owner) const {
  const auto found = owners_.find(owner);
  return found != owners_.end() ? found->second.listeners : std::set<std::string>();
}

void Writes::adopt(const std::string& key, const Record& record, bool shelved) {
  if (record.owner == 0) return;
  Owner& owner = owners_.try_emplace(record.owner, parts_.ledger, uid_).first->second;
  if (owner.keys.insert(key).second) owner.charge.add(owned_bytes(key));
  if (record.backlog != 0) owner.listeners.insert(key);
  owner.shelved += shelved ? 1 : 0;
}

void Writes::wake(Id id) {
  if (!pending_.contains(id)) return;
  ready_.insert(id);
  with_.task.start_within(0s);
}

void Writes::resume() { attempt(ready_.extract(ready_.begin()).value()); }

void Writes::attempt(Id id) {
  Pending& pending = pending_.at(id);
  const std::vector<Item>& items = pending.write.items;
  with_.task.spend(4 * items.size() * kEffortPerKey);
  if (const auto asked = owners_.find(std::exchange(pending.challenged, 0));
      asked != owners_.end()) {
    asked->second.challengers.erase(id);
  }
  try {
    if (const Item* taken = owned_by_another(pending)) {
      const OwnerId owner = with_.table.find(taken->key)->owner;
      if (owner == pending.vouched) {
        throw Error(RDZV_KEY_OWNED,
                    fmt::format("key {} belongs to {}, which is alive. Stop that process, or use "
                                "another key",
                                quote(taken->key), with_.replies.describe(owner)));
      }
      let_go(pending);
      pending.challenged = owner;
      owners_.at(owner).challengers.insert(id);
      return with_.challenge(owner, id);
    }
    if (!pending.holds && !changes_nothing(pending)) {
      pending.holds = true;
      with_.copies.hold(items);
    }
    if (pending.holds && with_.copies.must_wait(items, id)) return;
    if (pending.caller.second == 0) {
      for (const Item& item : items) settle(item.key);
    } else {
      with_.replies.reply(pending.caller, apply(pending), true);
    }
  } catch (const Error& error) {
    with_.replies.fail(pending.caller, error);
  }
  remove(id);
}

const Item* Writes::owned_by_another(const Pending& pending) {
  if (pending.write.edit == Edit::kRelease || owners_.empty()) return nullptr;
  for (const Item& item : pending.write.items) {
    const Record* record = with_.table.find(item.key);
    if (record == nullptr || record->owner == 0) continue;
    if (record->owner != pending.caller.first && !is_orphan(*record)) return &item;
  }
  return nullptr;
}

// Such a write need not disturb the caches.
bool Writes::changes_nothing(const Pending& pending) {
  const Write& write = pending.write;
  if (write.items.size() != 1 || pending.caller.second == 0) return write.items.empty();
  if (write.edit == Edit::kSet) return false;
  const Record* record = with_.table.find(write.items[0].key);
  if (record != nullptr && is_orphan(*record)) return false;
  switch (write.edit) {
    case Edit::kAdd: return record != nullptr && write.amount == 0 && !write.owned;
    case Edit::kCompareSet:
      if (record == nullptr) return !write.or_absent && !write.expected.data.empty();
      return record->value.data != write.expected.data;
    case Edit::kSetIf:
      if (record == nullptr) return !write.or_absent;
      return write.or_absent || record->value.data != write.expected.data;
    case Edit::kReclaim: return record != nullptr || !write.or_absent;
    case Edit::kDelete: return record == nullptr;
    case Edit::kRelease: return record == nullptr || record->owner != pending.caller.first;
    default: return false;
  }
}

Entries Writes::apply(const Pending& pending) {
  const Write& write = pending.write;
  for (const Item& item : write.items) {
    const Record* record = owners_.empty() ? nullptr : with_.table.find(item.key);
    if (record != nullptr && is_orphan(*record)) settle(item.key);
  }
  const Revision before = with_.table.revision();
  Entries results;
  results.entries.reserve(write.items.size());
  for (const Item& item : write.items) {
    Entry& entry = results.entries.emplace_back(apply(pending, item));
    const bool is_owned = entry.owned_since != 0 && write.edit != Edit::kReclaim;
    if (write.edit != Edit::kAdd && !compares(write.edit) && !is_owned) entry.value = {};
  }
  results.wrote = with_.table.revision() != before;
  if (results.wrote) {
    with_.receipts.add(pending.caller.first, write, results);
    parts_.io.metrics().store_writes++;
  }
  return results;
}

Entry Writes::apply(const Pending& pending, const Item& item) {
  const Write& write = pending.write;
  const OwnerId caller = pending.caller.first;
  const Record* record = write.edit == Edit::kSet ? nullptr : with_.table.find(item.key);
  const bool computes = write.edit == Edit::kAdd || write.edit == Edit::kAppend;
  Value value = computes ? value_after(write, record, parts_) : item.value;
  if (!changes_nothing(pending)) {
    if (deletes(write.edit)) return erase(item.key);
    with_.task.spend(2 * value.data.size() * kEffortPerByte);
    return put(item.key, std::move(value), write.owned ? caller : 0, write.backlog);
  }
  if (write.edit == Edit::kReclaim && (record == nullptr || record->owner != caller)) {
    throw Error(RDZV_KEY_OWNED, "another process has written it meanwhile");
  }
  return entry_of(item.key, deletes(write.edit) ? nullptr : record);
}

void Writes::settle(const std::string& key) {
  const Record* present = with_.table.find(key);
  const Record* record = present != nullptr ? present : with_.table.shelved(key);
  if (record == nullptr || record->owner == 0) return;
  const OwnerId id = record->owner;
  const uint32_t backlog = record->backlog;
  Owner& owner = owners_.at(id);
  if (owner.standing == Standing::kClosed) {
    if (present == nullptr) return discard(key);
    erase(key);
  } else if (owner.standing == Standing::kLapsed && present != nullptr) {
    owner.shelved++;
    publish(with_.table.shelve(key));
    if (backlog != 0) with_.on_listening(id, key, 0);
  } else if (owner.standing == Standing::kAlive && present == nullptr) {
    publish(with_.table.revive(key));
    leave_shelf(id);
  }
}

Entry Writes::put(const std::string& key, Value value, OwnerId owner, uint32_t backlog) {
  if (with_.table.shelved(key) != nullptr) discard(key);
  Entry change = publish(with_.table.put(key, std::move(value), owner, backlog));
  if (owner != 0) adopt(key, *with_.table.find(key), false);
  if (backlog != 0) with_.on_listening(owner, key, backlog);
  return change;
}

Entry Writes::erase(const std::string& key) {
  const Record& record = *with_.table.find(key);
  const OwnerId owner = record.owner;
  const bool listened = record.backlog != 0;
  Entry change = publish(with_.table.erase(key));
  if (owner != 0) disown(owner, key);
  if (listened) with_.on_listening(owner, key, 0);
  return change;
}

void Writes::discard(const std::string& key) {
  const OwnerId owner = with_.table.shelved(key)->owner;
  with_.table.discard(key);
  leave_shelf(owner);
  disown(owner, key);
}

Entry Writes::publish(Entry change) {
  with_.task.spend(with_.feeds.publish(change));
  return change;
}

void Writes::leave_shelf(OwnerId id) {
  Owner& owner = owners_.at(id);
  if (--owner.shelved == 0 && owner.standing == Standing::kAlive) with_.on_revived(id);
}

void Writes::disown(OwnerId id, const std::string& key) {
  Owner& owner = owners_.at(id);
  owner.charge.set(owner.charge.bytes() - owned_bytes(key));
  owner.listeners.erase(key);
  owner.keys.erase(key);
  if (!owner.keys.empty()) return;
  for (const Id challenger : owner.challengers) wake(challenger);
  owners_.erase(id);
}

void Writes::let_go(Pending& pending) {
  if (std::exchange(pending.holds, false)) with_.copies.release(pending.write.items);
}

void Writes::remove(Id id) {
  auto node = pending_.extract(id);
  Pending& pending = node.mapped();
  if (const auto asked = owners_.find(pending.challenged); asked != owners_.end()) {
    asked->second.challengers.erase(id);
  }
  by_caller_.erase(pending.caller);
  ready_.erase(id);
  let_go(pending);
}

}  // namespace rdzv::store
