// The messages of stores, which travel inside local::StoreRequest, local::StoreReply and
// mesh::StoreData. docs/internals/store-protocol.md specifies them.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "proto/frame.hpp"
#include "proto/job.hpp"

namespace rdzv::store {

using Revision = uint64_t;   // a store's writes, counted from 1
using StoreId = uint64_t;    // new each time that a root creates a store; never 0
using SessionId = uint64_t;  // one host's use of one store, numbered by the host
using ClientId = uint64_t;   // a handle, numbered by its host
using RequestId = uint64_t;  // as in local::Tagged

constexpr size_t kLongestKey = 4096;
constexpr size_t kMostKeys = 1024;           // in one request
constexpr size_t kLargestValues = 16 << 20;  // in one request, whatever max-payload says
constexpr size_t kLongestReason = 1024;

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

// Requests of a client. The host answers Open and Read, and passes the others on to the root.

// The first on its connection. It is answered by Opened, and later by Failed if the root is lost.
struct Open {
  static constexpr uint32_t kType = 1;
  std::string name;  // with the digest of any secret
  HostPort root;     // no host: the daemon's default
  bool of_job = false;
  Rank rank = 0;         // in that job
  uint64_t token = 0;    // random, and the same each time that this handle connects
  uint64_t attempt = 0;  // which grows each time
  static void fields(auto& self, auto& visit) {
    visit(self.name, self.root, self.of_job, self.rank, self.token, self.attempt);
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
};

// Answered by Entries. They have a value after kAdd and kCompareSet, and if the key is owned.
struct Write {
  static constexpr uint32_t kType = 3;
  Edit edit = Edit::kSet;
  std::vector<Item> items;  // one, except for kSet
  bool owned = false;
  uint32_t backlog = 0;  // not 0: the owner listens under the key
  uint64_t amount = 0;   // in two's complement
  Value expected;        // only its bytes are compared
  bool or_absent = false;
  static void fields(auto& self, auto& visit) {
    visit(self.edit, self.items, self.owned, self.backlog, self.amount, self.expected,
          self.or_absent);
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
  static void fields(auto& self, auto& visit) { visit(self.name, self.value); }
};

// The reply to the Offer of an Accept, or the confirmation of that of a Connect. It is answered by
// Entries with none.
struct Respond {
  static constexpr uint32_t kType = 8;
  RequestId connection = 0;
  Value value;
  static void fields(auto& self, auto& visit) { visit(self.connection, self.value); }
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

using Request =
    std::variant<Open, Read, Write, Watch, More, Accept, Connect, Respond, Cancel, GetDeparted>;

// Replies to a client

struct Opened {
  static constexpr uint32_t kType = 32;
  StoreId store = 0;
  std::string root;  // its daemon's name
  uint64_t largest_values = 0;
  uint32_t max_json_depth = 0;
  static void fields(auto& self, auto& visit) {
    visit(self.store, self.root, self.largest_values, self.max_json_depth);
  }
};

struct Entries {
  static constexpr uint32_t kType = 33;
  std::vector<Entry> entries;
  static void fields(auto& self, auto& visit) { visit(self.entries); }
};

struct Queued {
  static constexpr uint32_t kType = 34;
  std::string listener;  // empty while there is none
  static void fields(auto& self, auto& visit) { visit(self.listener); }
};

struct Offer {
  static constexpr uint32_t kType = 35;
  Value value;
  std::string peer;
  static void fields(auto& self, auto& visit) { visit(self.value, self.peer); }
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
  static void fields(auto& self, auto& visit) { visit(self.error); }
};

using Reply = std::variant<Opened, Entries, Queued, Offer, Confirmed, Cancelled, Departed, Failed>;

// From a host to the root. Each message between daemons starts with a Header.

struct Header {
  SessionId session = 0;
  StoreId store = 0;  // 0 in Attach, and in its refusal
  static void fields(auto& self, auto& visit) { visit(self.session, self.store); }
};

// Answered by Attached or Detached.
struct Attach {
  static constexpr uint32_t kType = 64;
  Header header;
  std::string name;
  bool of_job = false;
  static void fields(auto& self, auto& visit) { visit(self.header, self.name, self.of_job); }
};

// The host has stopped using its cache.
struct Detach {
  static constexpr uint32_t kType = 65;
  Header header;
  bool may_return = false;
  static void fields(auto& self, auto& visit) { visit(self.header, self.may_return); }
};

struct Enter {
  static constexpr uint32_t kType = 66;
  Header header;
  ClientId client = 0;
  uint32_t pid = 0;
  Rank rank = 0;
  uint64_t token = 0;
  uint64_t attempt = 0;
  static void fields(auto& self, auto& visit) {
    visit(self.header, self.client, self.pid, self.rank, self.token, self.attempt);
  }
};

struct Exit {
  static constexpr uint32_t kType = 67;
  Header header;
  ClientId client = 0;
  static void fields(auto& self, auto& visit) { visit(self.header, self.client); }
};

struct Forward {
  static constexpr uint32_t kType = 68;
  Header header;
  ClientId client = 0;
  RequestId id = 0;
  Bytes request;
  static void fields(auto& self, auto& visit) {
    visit(self.header, self.client, self.id, self.request);
  }
};

// Answered at once by Fetched, and by more of them for keys that are being written. With no keys it
// only renews the lease.
struct Fetch {
  static constexpr uint32_t kType = 69;
  Header header;
  uint64_t sent_at = 0;  // by the host's clock, in microseconds
  std::vector<std::string> keys;
  static void fields(auto& self, auto& visit) { visit(self.header, self.sent_at, self.keys); }
};

// The host no longer remembers that these keys are absent.
struct Forget {
  static constexpr uint32_t kType = 70;
  Header header;
  std::vector<std::string> keys;
  static void fields(auto& self, auto& visit) { visit(self.header, self.keys); }
};

// Answers the oldest Drop that has had no answer.
struct Dropped {
  static constexpr uint32_t kType = 71;
  Header header;
  static void fields(auto& self, auto& visit) { visit(self.header); }
};

// Answers Challenge. Any Exit that was due came before it.
struct Vouch {
  static constexpr uint32_t kType = 72;
  Header header;
  uint64_t challenge = 0;
  static void fields(auto& self, auto& visit) { visit(self.header, self.challenge); }
};

// From the root to a host

struct Attached {
  static constexpr uint32_t kType = 96;
  Header header;
  static void fields(auto& self, auto& visit) { visit(self.header); }
};

struct Detached {
  static constexpr uint32_t kType = 97;
  Header header;
  Error error;
  static void fields(auto& self, auto& visit) { visit(self.header, self.error); }
};

struct Return {
  static constexpr uint32_t kType = 98;
  Header header;
  ClientId client = 0;
  RequestId id = 0;
  bool last = false;
  Rope reply;
  static void fields(auto& self, auto& visit) {
    visit(self.header, self.client, self.id, self.last, self.reply);
  }
};

struct Fetched {
  static constexpr uint32_t kType = 99;
  Header header;
  uint64_t sent_at = 0;   // as in the Fetch
  uint64_t lease_us = 0;  // from then; 0 in a later answer
  std::vector<Entry> entries;
  std::vector<Entry> unasked;
  std::vector<std::string> refused;  // absences that the root has no memory for
  Error error;                       // for those
  static void fields(auto& self, auto& visit) {
    visit(self.header, self.sent_at, self.lease_us, self.entries, self.unasked, self.refused,
          self.error);
  }
};

struct Drop {
  static constexpr uint32_t kType = 100;
  Header header;
  std::vector<std::string> keys;
  static void fields(auto& self, auto& visit) { visit(self.header, self.keys); }
};

// Somebody wants a key that a client of this host owns.
struct Challenge {
  static constexpr uint32_t kType = 101;
  Header header;
  uint64_t challenge = 0;
  static void fields(auto& self, auto& visit) { visit(self.header, self.challenge); }
};

using Message = std::variant<Attach, Detach, Enter, Exit, Forward, Fetch, Forget, Dropped, Vouch,
                             Attached, Detached, Return, Fetched, Drop, Challenge>;

// Nothing for a message of an unknown type. These throw ParseError.
std::optional<Request> decode_request(const Bytes& bytes);
std::optional<Reply> decode_reply(const Bytes& bytes);
std::optional<Message> decode_between_daemons(const Bytes& bytes);

// With no frame.
Rope encode(const Request& request);
Rope encode(const Reply& reply);
Rope encode(const Message& message);

// Throws Error.
void check_key(const std::string& key);
// The error to refuse the request with, if it breaks a rule of the protocol. `largest_values` is
// the limit of the daemon on `host`.
std::optional<Error> check_request(const Request& request, uint64_t largest_values,
                                   const std::string& host);
Error values_too_large(uint64_t bytes, uint64_t largest_values, const std::string& host);

}  // namespace rdzv::store
