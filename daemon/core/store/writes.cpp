#include "daemon/core/store/writes.hpp"

#include <fmt/core.h>

#include <utility>

#include "common/text.hpp"

namespace rdzv::store {
namespace {

constexpr size_t kWriteBytes = 512;
constexpr size_t kOwnerBytes = 256;
constexpr size_t kReleasedAtOnce = 256;

size_t owned_bytes(const std::string& key) { return 96 + key.size(); }
bool deletes(const Write& write) { return write.edit >= Edit::kDelete; }

uint64_t bytes_of(const Write& write) {
  uint64_t bytes = kWriteBytes + write.items.capacity() * sizeof(Item);
  for (const Item& item : write.items) bytes += item.key.capacity() + 16;
  return bytes;
}

}  // namespace

Writes::Writes(const Parts& parts, Uid uid, Neighbours neighbours)
    : parts_(parts), uid_(uid), with_(std::move(neighbours)) {}

void Writes::submit(Caller caller, Write write) {
  const uint64_t bytes = bytes_of(write);
  // The values came in a buffer that is charged already.
  const uint64_t growth = bytes + 2 * Table::kRecordBytes * write.items.size();
  if (!deletes(write) && parts_.ledger.check_memory(uid_, growth)) {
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

bool Writes::release_keys_of(OwnerId owner) {
  if (auto node = owners_.extract(owner)) {
    for (const Id id : node.mapped().challengers) wake(id);
    closed_.insert(std::move(node));
  }
  const auto found = closed_.find(owner);
  if (found == closed_.end()) return false;
  std::set<std::string>& keys = found->second.keys;
  Write write{Edit::kRelease};
  while (!keys.empty() && write.items.size() < kReleasedAtOnce) {
    write.items.push_back({std::move(keys.extract(keys.begin()).value())});
    with_.pairings.stop_listening(write.items.back().key, owner);
  }
  const bool more = !keys.empty();
  if (!more) closed_.erase(found);
  const uint64_t bytes = bytes_of(write);
  add({owner, 0}, std::move(write), bytes);
  return more;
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
  with_.task.spend(3 * items.size() * kEffortPerKey);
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
    with_.replies.reply(pending.caller, apply(pending), true);
  } catch (const Error& error) {
    with_.replies.fail(pending.caller, error);
  }
  remove(id);
}

const Item* Writes::owned_by_another(const Pending& pending) {
  if (pending.write.edit == Edit::kRelease) return nullptr;
  for (const Item& item : pending.write.items) {
    const Record* record = with_.table.find(item.key);
    if (record != nullptr && record->owner != pending.caller.first &&
        owners_.contains(record->owner)) {
      return &item;
    }
  }
  return nullptr;
}

// Such a write need not disturb the caches.
bool Writes::changes_nothing(const Pending& pending) {
  const Write& write = pending.write;
  if (write.items.size() != 1) return write.items.empty();
  const Record* record = with_.table.find(write.items[0].key);
  if (record != nullptr && is_orphan(*record)) return false;
  switch (write.edit) {
    case Edit::kAdd: return record != nullptr && write.amount == 0 && !write.owned;
    case Edit::kCompareSet:
      if (record == nullptr) return !write.or_absent && !write.expected.data.empty();
      return record->value.data != write.expected.data;
    case Edit::kDelete: return record == nullptr;
    case Edit::kRelease: return record == nullptr || record->owner != pending.caller.first;
    default: return false;
  }
}

Entries Writes::apply(const Pending& pending) {
  const Write& write = pending.write;
  const OwnerId caller = pending.caller.first;
  Entries results;
  for (const Item& item : write.items) {
    const Record* record = with_.table.find(item.key);
    if (record != nullptr && is_orphan(*record)) {
      erase(item.key);
      record = nullptr;
    }
    Entry entry{item.key};
    if (deletes(write)) {
      if (record != nullptr && (write.edit == Edit::kDelete || record->owner == caller)) {
        entry = erase(item.key);
      }
    } else if (write.edit == Edit::kAdd || write.edit == Edit::kAppend) {
      Value value = value_after(write, record, parts_);
      with_.task.spend(value.data.size() * kEffortPerByte);
      entry = changes_nothing(pending) ? entry_of(item.key, record)
                                       : put(item.key, std::move(value), write.owned ? caller : 0);
    } else if (write.edit == Edit::kCompareSet && changes_nothing(pending)) {
      entry = entry_of(item.key, record);
    } else {
      entry = put(item.key, item.value, write.owned ? caller : 0);
      if (write.backlog != 0) with_.pairings.listen(item.key, caller, write.backlog);
    }
    const bool wanted = write.edit == Edit::kAdd || write.edit == Edit::kCompareSet;
    if (!wanted && entry.owned_since == 0) entry.value = {};
    results.entries.push_back(std::move(entry));
  }
  return results;
}

Entry Writes::put(const std::string& key, Value value, OwnerId owner) {
  if (owner != 0) {
    const auto [at, added] = owners_.try_emplace(owner, parts_.ledger, uid_);
    if (added) at->second.charge.set(kOwnerBytes);
    if (at->second.keys.insert(key).second) at->second.charge.add(owned_bytes(key));
  }
  Entry change = with_.table.put(key, std::move(value), owner);
  with_.task.spend(with_.feeds.publish(change));
  return change;
}

Entry Writes::erase(const std::string& key) {
  if (const auto owner = owners_.find(with_.table.find(key)->owner); owner != owners_.end()) {
    owner->second.keys.erase(key);
    owner->second.charge.set(owner->second.charge.bytes() - owned_bytes(key));
    with_.pairings.stop_listening(key, owner->first);
  }
  Entry change = with_.table.erase(key);
  with_.task.spend(with_.feeds.publish(change));
  return change;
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
