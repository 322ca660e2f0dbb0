// A store's keys and values, at its root.
#pragma once

#include <map>

#include "daemon/core/store/parts.hpp"

namespace rdzv::store {

// The root's own numbers for a session and for a handle. None is 0, or is used twice.
using HostId = uint64_t;
using OwnerId = uint64_t;

struct Record {
  Value value;
  Revision revision = 0;
  Revision owned_since = 0;
  OwnerId owner = 0;
  bool rewritten = false;
  std::vector<HostId> copies;  // the hosts that may cache it, ascending. Copies keeps this
};

class Table {
 public:
  using Records = std::map<std::string, Record>;
  // What a key costs beyond its bytes and its value's buffer.
  static constexpr size_t kRecordBytes = 224;

  Table(const Parts& parts, Uid uid) : parts_(parts), uid_(uid), charge_(parts.ledger, uid) {}

  Record* find(const std::string& key);
  Records& records() { return records_; }
  const Records& records() const { return records_; }

  // These give the change, which has the next revision. An owner stays until its key is erased.
  Entry put(const std::string& key, Value value, OwnerId owner);
  Entry erase(const std::string& key);

  Revision revision() const { return revision_; }
  uint64_t bytes() const { return bytes_; }
  uint64_t owned() const { return owned_; }

 private:
  const Parts parts_;
  const Uid uid_;
  Charge charge_;
  Records records_;
  Revision revision_ = 0;
  uint64_t bytes_ = 0;
  uint64_t owned_ = 0;
};

// An absence if there is no record.
Entry entry_of(const std::string& key, const Record* record);

// The value that an add or an append leaves, given what the key holds. Throws Error.
Value value_after(const Write& write, const Record* record, const Parts& parts);

}  // namespace rdzv::store
