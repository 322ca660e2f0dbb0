#include "daemon/core/store/table.hpp"

#include <fmt/core.h>

#include <charconv>

#include "common/text.hpp"

namespace rdzv::store {

Record* Table::find(const std::string& key) {
  const auto found = records_.find(key);
  return found == records_.end() ? nullptr : &found->second;
}

Entry Table::put(const std::string& key, Value value, OwnerId owner) {
  const auto [at, added] = records_.try_emplace(key);
  Record& record = at->second;
  if (added) charge_.add(kRecordBytes + key.size());
  bytes_ += (added ? key.size() : 0) + value.data.size() - record.value.data.size();
  record.value = parts_.keep(uid_, std::move(value));
  record.revision = ++revision_;
  record.rewritten = !added;
  if (owner != 0 && record.owner == 0) {
    record.owner = owner;
    record.owned_since = revision_;
    owned_++;
  }
  return entry_of(key, &record);
}

Entry Table::erase(const std::string& key) {
  const auto node = records_.extract(key);
  const Record& record = node.mapped();
  charge_.set(charge_.bytes() - kRecordBytes - key.size());
  bytes_ -= key.size() + record.value.data.size();
  owned_ -= record.owner != 0 ? 1 : 0;
  return {key, {}, ++revision_, record.owned_since, Change::kDeleted};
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
