// The messages between a store's client and its daemon, which travel inside local::StoreRequest and
// local::StoreReply. docs/internals/store-protocol.md explains them.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "proto/frame.hpp"
#include "proto/job.hpp"

namespace rdzv::store {

using Revision = uint64_t;  // a store's writes, counted on from its creation's time in microseconds
using StoreId = uint64_t;   // new each time that a root creates a store; never 0
using ClientId = uint64_t;  // a handle, by its token
using RequestId = uint64_t;  // as in local::Tagged
// The root's number for a handle, from when it first hears of it until it forgets it. Never 0.
using OwnerId = uint64_t;
// One side of a connection. The side that connects draws an odd one, and the other has the even one
// below it.
using SideId = uint64_t;

constexpr bool connects(SideId side) { return side % 2 == 1; }
constexpr SideId opposite(SideId side) { return side ^ 1; }

// Why a connection has ended.
enum class Cause : uint8_t { kNone = 0, kClosed = 1, kDied = 2, kHostLost = 3 };

constexpr size_t kLongestKey = 4096;
constexpr size_t kMostKeys = 1024;           // in one request
constexpr size_t kLargestValues = 16 << 20;  // in one request, whatever max-payload says
constexpr size_t kLongestReason = 1024;
// A watch's batch may have a few entries more than a request has keys.
constexpr size_t kLongestList = 2 * kMostKeys;

// The name of the store of the job that has this id and name. It has the job's secret.
std::string name_for_job(uint64_t id, std::string_view job);

struct Value {
  Kind kind = Kind::kBytes;
  Bytes data;
  static void fields(auto& self, auto& visit) { visit(self.kind, self.data); }
};

struct Item {
  std::string key;
  Value value;
  static void fields(auto& self, auto& visit) { visit(self.key, self.value); }
};

enum class Change : uint8_t { kPut = 0, kDeleted = 1, kSynced = 2, kReset = 3 };

struct Entry {
  std::string key;
  Value value;
  Revision revision = 0;  // 0 if it is absent
  Revision owned_since = 0;
  Change change = Change::kPut;
  static void fields(auto& self, auto& visit) {
    visit(self.key, self.value, self.revision, self.owned_since, self.change);
  }
};

// Requests of a client

// The first on its connection. It is answered by Opened, and later by Failed if the root is lost.
struct Open {
  static constexpr uint32_t kType = 1;
  std::string name;  // with the digest of any secret
  HostPort root;     // no host: the daemon's default
  bool of_job = false;
  Rank rank = 0;         // in that job
  uint64_t token = 0;    // random, and the same each time that this handle connects
  uint64_t attempt = 0;  // which grows each time
  bool lasting = false;  // it sends Close, so the daemons may keep it while it has no connection
  std::string job;       // that job's name
  Revision seen = 0;     // the latest that it knows of; not 0 once it has been open
  HostPort launch_root;  // if there is no default either
  bool spans_hosts = false;  // its launch may, so that the local daemon will not do
  Bytes sides;               // all that it has, as numbers in a row
  static void fields(auto& self, auto& visit) {
    visit(self.name, self.root, self.of_job, self.rank, self.token, self.attempt, self.lasting,
          self.job, self.seen, self.launch_root, self.spans_hosts, self.sides);
  }
};

// Answered by Entries, in the order asked.
struct Read {
  static constexpr uint32_t kType = 2;
  std::vector<std::string> keys;
  bool wait = false;  // until each exists
  bool with_values = false;
  static void fields(auto& self, auto& visit) { visit(self.keys, self.wait, self.with_values); }
};

enum class Edit : uint8_t {
  kSet = 0,
  kAdd = 1,
  kAppend = 2,
  kCompareSet = 3,
  kDelete = 4,
  kRelease = 5,  // deletes the key if this handle owns it
  kSetIf = 6,    // with `or_absent` only an absent key matches, and otherwise only one that exists
  kReclaim = 7,  // fails unless this handle owns the key, or with `or_absent` can take it anew
};

constexpr bool deletes(Edit edit) { return edit == Edit::kDelete || edit == Edit::kRelease; }
constexpr bool compares(Edit edit) { return edit == Edit::kCompareSet || edit == Edit::kSetIf; }

// Answered by Entries. They have a value after an add or a comparison, and if the key is owned.
struct Write {
  static constexpr uint32_t kType = 3;
  Edit edit = Edit::kSet;
  std::vector<Item> items;  // one, except for kSet
  bool owned = false;
  uint32_t backlog = 0;  // not 0: the owner listens under the key
  uint64_t amount = 0;   // in two's complement
  Value expected;        // only its bytes are compared
  bool or_absent = false;
  uint64_t serial = 0;   // not 0: the same when it is repeated, and it is then applied only once
  uint64_t settled = 0;  // no write with a lower serial will be repeated
  static void fields(auto& self, auto& visit) {
    visit(self.edit, self.items, self.owned, self.backlog, self.amount, self.expected,
          self.or_absent, self.serial, self.settled);
  }
};

// Answered by Entries, and by more of them after each More.
struct Watch {
  static constexpr uint32_t kType = 4;
  std::string prefix;
  bool with_values = false;
  bool once = false;  // it ends with kSynced
  static void fields(auto& self, auto& visit) { visit(self.prefix, self.with_values, self.once); }
};

// It has no answer of its own.
struct More {
  static constexpr uint32_t kType = 5;
  RequestId watch = 0;
  static void fields(auto& self, auto& visit) { visit(self.watch); }
};

// Answered by Offer, perhaps by Confirmed, and by Failed when the other side has gone.
struct Accept {
  static constexpr uint32_t kType = 6;
  std::string name;
  static void fields(auto& self, auto& visit) { visit(self.name); }
};

// Answered by Queued whenever its state changes, by Offer, and in the end by Failed.
struct Connect {
  static constexpr uint32_t kType = 7;
  std::string name;
  Value value;
  SideId side = 0;  // the same when it is repeated; 0: the daemon draws one
  static void fields(auto& self, auto& visit) { visit(self.name, self.value, self.side); }
};

// The reply to the Offer of an Accept, or the confirmation of that of a Connect. It is answered by
// Entries with none.
struct Respond {
  static constexpr uint32_t kType = 8;
  RequestId connection = 0;
  Value value;
  SideId side = 0;  // which wins over `connection`
  static void fields(auto& self, auto& visit) { visit(self.connection, self.value, self.side); }
};

// Ends a request, which is answered by Cancelled unless it has ended already.
struct Cancel {
  static constexpr uint32_t kType = 9;
  RequestId request = 0;
  std::string reason;  // for the other side of a connection
  static void fields(auto& self, auto& visit) { visit(self.request, self.reason); }
};

// Answered by Departed.
struct GetDeparted {
  static constexpr uint32_t kType = 10;
  static void fields(auto& /*self*/, auto& visit) { visit(); }
};

// Takes the place of a side's Accept or Connect, once it has the other's value, on a new
// connection.
struct Follow {
  static constexpr uint32_t kType = 11;
  SideId side = 0;
  static void fields(auto& self, auto& visit) { visit(self.side); }
};

// Ends the handle. It is answered by Entries with none.
struct Close {
  static constexpr uint32_t kType = 12;
  static void fields(auto& /*self*/, auto& visit) { visit(); }
};

// Ends the store, for everybody. It is answered by Entries with none.
struct Discard {
  static constexpr uint32_t kType = 13;
  static void fields(auto& /*self*/, auto& visit) { visit(); }
};

using Request = std::variant<Open, Read, Write, Watch, More, Accept, Connect, Respond, Cancel,
                             GetDeparted, Follow, Close, Discard>;

// Replies to a client

struct Opened {
  static constexpr uint32_t kType = 32;
  StoreId store = 0;
  std::string root;  // its daemon's name
  uint64_t largest_values = 0;
  uint32_t max_json_depth = 0;
  OwnerId owner = 0;  // while it stays the same, the root knows what this handle has written
  bool replaces_lost = false;  // the store takes the place of one whose keys were lost
  uint64_t peer_timeout_ms = 0;
  static void fields(auto& self, auto& visit) {
    visit(self.store, self.root, self.largest_values, self.max_json_depth, self.owner,
          self.replaces_lost, self.peer_timeout_ms);
  }
};

struct Entries {
  static constexpr uint32_t kType = 33;
  std::vector<Entry> entries;
  bool wrote = false;
  static void fields(auto& self, auto& visit) { visit(self.entries, self.wrote); }
};

struct Queued {
  static constexpr uint32_t kType = 34;
  std::string listener;  // empty while there is none
  std::string problem;   // with reaching its host
  static void fields(auto& self, auto& visit) { visit(self.listener, self.problem); }
};

struct Offer {
  static constexpr uint32_t kType = 35;
  Value value;
  std::string peer;
  SideId side = 0;  // of the one who gets it
  static void fields(auto& self, auto& visit) { visit(self.value, self.peer, self.side); }
};

struct Confirmed {
  static constexpr uint32_t kType = 36;
  static void fields(auto& /*self*/, auto& visit) { visit(); }
};

struct Cancelled {
  static constexpr uint32_t kType = 37;
  std::vector<std::string> missing;  // of a Read
  std::string problem;               // with reaching the root
  static void fields(auto& self, auto& visit) { visit(self.missing, self.problem); }
};

// The ranks that had a job's store open, and no longer have.
struct Departed {
  static constexpr uint32_t kType = 38;
  RankSet ranks;
  static void fields(auto& self, auto& visit) { visit(self.ranks); }
};

struct Failed {
  static constexpr uint32_t kType = 39;
  Error error;
  Cause cause = Cause::kNone;
  static void fields(auto& self, auto& visit) { visit(self.error, self.cause); }
};

// Whether the root has a store of the same user and name, with another secret. It answers Open.
struct Namesake {
  static constexpr uint32_t kType = 40;
  bool exists = false;
  static void fields(auto& self, auto& visit) { visit(self.exists); }
};

using Reply =
    std::variant<Opened, Entries, Queued, Offer, Confirmed, Cancelled, Departed, Failed, Namesake>;

// Nothing for a message of an unknown type. These throw ParseError.
std::optional<Request> decode_request(const Bytes& bytes);
std::optional<Reply> decode_reply(const Bytes& bytes);

// With no frame.
Rope encode(const Request& request);
Rope encode(const Reply& reply);

// Throws Error.
void check_key(const std::string& key);
// The error to refuse the request with, if it breaks a rule of the protocol. `largest_values` is
// the limit of the daemon on `host`.
std::optional<Error> check_request(const Request& request, uint64_t largest_values,
                                   const std::string& host);
Error values_too_large(uint64_t bytes, uint64_t largest_values, const std::string& host);

}  // namespace rdzv::store
