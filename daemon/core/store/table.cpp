#include "daemon/core/store/table.hpp"

#include <fmt/core.h>

#include <charconv>

#include "common/text.hpp"

namespace rdzv::store {

Table::Table(const Parts& parts, Uid uid, StoreId store)
    : parts_(parts),
      uid_(uid),
      store_(store),
      charge_(parts.ledger, uid),
      counter_(parts.journal, uid) {}

Record* Table::find(const std::string& key) {
  const auto found = records_.find(key);
  return found == records_.end() ? nullptr : &found->second;
}

const Record* Table::shelved(const std::string& key) const {
  const auto found = shelf_.find(key);
  return found == shelf_.end() ? nullptr : &found->second;
}

Entry Table::put(const std::string& key, Value value, OwnerId owner, uint32_t backlog) {
  const auto [at, added] = records_.try_emplace(key, parts_.journal, uid_);
  Record& record = at->second;
  if (added) charge_.add(kRecordBytes + key.size());
  bytes_ += (added ? key.size() : 0) + value.data.size() - record.value.data.size();
  record.value = parts_.keep(uid_, std::move(value));
  record.revision = ++revision_;
  record.rewritten = !added;
  if (backlog != 0) record.backlog = backlog;
  if (owner != 0 && record.owner == 0) {
    record.owner = owner;
    record.owned_since = revision_;
    owned_++;
  }
  remember(key, record, false);
  return entry_of(key, &record);
}

Entry Table::erase(const std::string& key) {
  charge_.set(charge_.bytes() - kRecordBytes - key.size());
  const Revision owned_since = take_out(key).mapped().owned_since;
  return {key, {}, revision_, owned_since, Change::kDeleted};
}

Entry Table::shelve(const std::string& key) {
  Record& record = shelf_.insert(take_out(key)).position->second;
  remember(key, record, true);
  return {key, {}, revision_, record.owned_since, Change::kDeleted};
}

// Nobody else has had the key meanwhile, so its owner's fencing token still stands.
Entry Table::revive(const std::string& key) {
  Record& record = records_.insert(shelf_.extract(key)).position->second;
  record.revision = ++revision_;
  count_in(key, record);
  remember(key, record, false);
  return entry_of(key, &record);
}

void Table::discard(const std::string& key) {
  charge_.set(charge_.bytes() - kRecordBytes - key.size());
  shelf_.erase(key);
}

void Table::raise(Revision least) {
  if (least <= revision_) return;
  revision_ = least;
  counter_.write(CounterRecord{store_, revision_});
}

const Record* Table::recall(KeyRecord key, Memo memo) {
  Records& records = key.shelved ? shelf_ : records_;
  if ((key.shelved ? records_ : shelf_).contains(key.key)) return nullptr;
  const auto [at, added] = records.try_emplace(std::move(key.key), parts_.journal, uid_);
  if (!added) return nullptr;
  Record& record = at->second;
  record.value = parts_.keep(uid_, std::move(key.value));
  record.revision = key.revision;
  record.owned_since = key.owned_since;
  record.owner = key.owner;
  record.backlog = key.backlog;
  record.rewritten = key.rewritten;
  record.memo = std::move(memo);
  charge_.add(kRecordBytes + at->first.size());
  if (!key.shelved) count_in(at->first, record);
  revision_ = std::max(revision_, record.revision);
  return &record;
}

void Table::recall(const CounterRecord& counter, Memo memo) {
  revision_ = std::max(revision_, counter.revision);
  counter_ = std::move(memo);
}

bool Table::free_one() {
  Records& records = records_.empty() ? shelf_ : records_;
  if (records.empty()) return false;
  charge_.set(charge_.bytes() - kRecordBytes - records.begin()->first.size());
  records.erase(records.begin());
  return true;
}

void Table::remember(const std::string& key, Record& record, bool on_shelf) const {
  record.memo.write(KeyRecord{store_, key, record.value, record.revision, record.owned_since,
                              record.owner, record.backlog, record.rewritten, on_shelf});
}

Table::Records::node_type Table::take_out(const std::string& key) {
  Records::node_type node = records_.extract(key);
  bytes_ -= key.size() + node.mapped().value.data.size();
  owned_ -= node.mapped().owner != 0 ? 1 : 0;
  raise(revision_ + 1);
  return node;
}

void Table::count_in(const std::string& key, const Record& record) {
  bytes_ += key.size() + record.value.data.size();
  owned_ += record.owner != 0 ? 1 : 0;
}

Entry entry_of(const std::string& key, const Record* record) {
  if (record == nullptr) return {key};
  return {key, record->value, record->revision, record->owned_since};
}

// No error quotes the value, since errors reach logs.
Value value_after(const Write& write, const Record* record, const Parts& parts) {
  const Item& item = write.items[0];
  const std::string_view held = record != nullptr ? record->value.data.view() : "";
  if (write.edit == Edit::kAppend) {
    const size_t size = held.size() + item.value.data.size();
    if (size > parts.largest_values()) {
      throw values_too_large(size, parts.largest_values(), parts.self.name());
    }
    std::string joined;
    joined.reserve(size);
    joined.append(held).append(item.value.data.view());
    return {Kind::kBytes, Bytes(std::move(joined))};
  }
  int64_t count = 0;
  if (record != nullptr) {
    const char* const end = held.data() + held.size();
    const auto [stop, fault] = std::from_chars(held.data(), end, count);
    if (fault != std::errc() || stop != end) {
      throw Error(RDZV_MISMATCH, fmt::format("cannot add to key {}: it does not hold a whole "
                                             "number of 64 bits",
                                             quote(item.key)));
    }
  }
  if (__builtin_add_overflow(count, static_cast<int64_t>(write.amount), &count)) {
    throw Error(
        RDZV_TOO_LARGE,
        fmt::format("cannot add to key {}: the sum does not fit into 64 bits", quote(item.key)));
  }
  return {Kind::kJson, Bytes(std::to_string(count))};
}

}  // namespace rdzv::store
