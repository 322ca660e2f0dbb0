// A store's keys and values, at its root. Each change goes to the journal.
#pragma once

#include <map>

#include "daemon/core/store/records.hpp"

namespace rdzv::store {

// The root's own number for a session. None is 0, or is used twice.
using HostId = uint64_t;

struct Record {
  Record(Journal& journal, Uid uid) : memo(journal, uid) {}

  Value value;
  Revision revision = 0;
  Revision owned_since = 0;
  OwnerId owner = 0;
  uint32_t backlog = 0;  // not 0: its owner listens under it
  bool rewritten = false;
  std::vector<HostId> copies;  // the hosts that may cache it, ascending. Copies keeps this
  Memo memo;
};

class Table {
 public:
  using Records = std::map<std::string, Record>;
  // What a key costs beyond its bytes, its value's buffer and its place in the journal.
  static constexpr size_t kRecordBytes = 256;

  Table(const Parts& parts, Uid uid, StoreId store);

  Record* find(const std::string& key);
  Records& records() { return records_; }
  const Records& records() const { return records_; }
  // A key whose owner is out of reach. It counts as absent, until it is revived or discarded.
  const Record* shelved(const std::string& key) const;

  // These give the change, which has the next revision. An owner stays until its key is erased, and
  // so does a backlog. A key that is put must not be on the shelf.
  Entry put(const std::string& key, Value value, OwnerId owner, uint32_t backlog);
  Entry erase(const std::string& key);
  Entry shelve(const std::string& key);
  Entry revive(const std::string& key);
  void discard(const std::string& key);
  // Makes the revision at least that.
  void raise(Revision least);

  // Gives the record that it has made, or null if it has that key already.
  const Record* recall(KeyRecord key, Memo memo);
  void recall(const CounterRecord& counter, Memo memo);
  // For a store that has ended. False if no key was left.
  bool free_one();

  Revision revision() const { return revision_; }
  uint64_t bytes() const { return bytes_; }
  uint64_t owned() const { return owned_; }

 private:
  void remember(const std::string& key, Record& record, bool on_shelf) const;
  Records::node_type take_out(const std::string& key);
  void count_in(const std::string& key, const Record& record);

  const Parts parts_;
  const Uid uid_;
  const StoreId store_;
  Charge charge_;
  Records records_;
  Records shelf_;
  Revision revision_ = 0;
  Memo counter_;  // for when no key has the latest revision
  uint64_t bytes_ = 0;
  uint64_t owned_ = 0;
};

// An absence if there is no record.
Entry entry_of(const std::string& key, const Record* record);

// The value that an add or an append leaves, given what the key holds. Throws Error.
Value value_after(const Write& write, const Record* record, const Parts& parts);

}  // namespace rdzv::store
