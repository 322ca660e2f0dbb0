// What stores keep in the journal. These are a stored format, which docs/internals/journal.md
// specifies: a record may grow at its end, and any other change needs a new version.
#pragma once

#include "daemon/core/runtime/process.hpp"
#include "daemon/core/store/parts.hpp"

namespace rdzv::store {

// At a root. The others count only while their store has this one.
struct StoreRecord {
  static constexpr uint32_t kType = Journal::kHeadline;
  StoreId store = 0;
  std::string name;
  bool of_job = false;
  std::string job;
  uint64_t lease_us = 0;
  bool replaces_lost = false;
  static void fields(auto& self, auto& visit) {
    visit(self.store, self.name, self.of_job, self.job, self.lease_us, self.replaces_lost);
  }
};

struct CounterRecord {
  static constexpr uint32_t kType = 2;
  StoreId store = 0;
  Revision revision = 0;
  static void fields(auto& self, auto& visit) { visit(self.store, self.revision); }
};

struct KeyRecord {
  static constexpr uint32_t kType = 3;
  StoreId store = 0;
  std::string key;
  Value value;
  Revision revision = 0;
  Revision owned_since = 0;
  OwnerId owner = 0;
  uint32_t backlog = 0;
  bool rewritten = false;
  bool shelved = false;
  static void fields(auto& self, auto& visit) {
    visit(self.store, self.key, self.value, self.revision, self.owned_since, self.owner,
          self.backlog, self.rewritten, self.shelved);
  }
};

// A handle, as its root knows it.
struct ClientRecord {
  static constexpr uint32_t kType = 4;
  StoreId store = 0;
  OwnerId owner = 0;
  ClientId token = 0;
  uint64_t attempt = 0;
  Rank rank = 0;
  bool lasting = false;
  bool remote = false;
  bool lapsed = false;
  std::string title;
  static void fields(auto& self, auto& visit) {
    visit(self.store, self.owner, self.token, self.attempt, self.rank, self.lasting, self.remote,
          self.lapsed, self.title);
  }
};

// The answer to a write that its handle may repeat.
struct ReceiptRecord {
  static constexpr uint32_t kType = 5;
  StoreId store = 0;
  OwnerId owner = 0;
  uint64_t serial = 0;
  std::vector<Entry> entries;  // with no keys, and a value only after an add
  static void fields(auto& self, auto& visit) {
    visit(self.store, self.owner, self.serial, self.entries);
  }
};

// A rank that has had its job's store open.
struct MemberRecord {
  static constexpr uint32_t kType = 6;
  StoreId store = 0;
  Rank rank = 0;
  static void fields(auto& self, auto& visit) { visit(self.store, self.rank); }
};

// At a host: a handle of a local process.
struct HandleRecord {
  static constexpr uint32_t kType = 7;
  std::string name;
  bool of_job = false;
  std::string job;
  HostPort root;
  ClientId token = 0;
  uint64_t attempt = 0;  // of its latest Enter; 0 before the first
  Rank rank = 0;
  ProcessId process;
  StoreId store = 0;   // 0 until it has been open
  bool ended = false;  // and the root has yet to confirm that
  static void fields(auto& self, auto& visit) {
    visit(self.name, self.of_job, self.job, self.root, self.token, self.attempt, self.rank,
          self.process, self.store, self.ended);
  }
};

// At a host: a handle's side of a connection.
struct SideRecord {
  static constexpr uint32_t kType = 8;
  SideId side = 0;
  ClientId token = 0;
  std::string name;
  Stage stage = Stage::kSeeking;
  Value value;  // what it offers, until that is taken; then the reply, while that may be needed
  uint64_t attempt = 0;
  OwnerId listener = 0;
  mesh::Daemon host;  // of the other side
  std::string who;
  std::string peer;
  Cause cause = Cause::kNone;
  Error error;
  bool ended_here = false;
  static void fields(auto& self, auto& visit) {
    visit(self.side, self.token, self.name, self.stage, self.value, self.attempt, self.listener,
          self.host, self.who, self.peer, self.cause, self.error, self.ended_here);
  }
};

}  // namespace rdzv::store
