// The messages of stores between daemons, which travel inside mesh::StoreData.
// docs/internals/store-protocol.md explains them.
#pragma once

#include "proto/mesh_values.hpp"
#include "proto/store.hpp"

namespace rdzv::store {

using SessionId = uint64_t;  // one host's use of one store, numbered by the host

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
  std::string job;
  bool returns = false;  // for handles that were open before
  static void fields(auto& self, auto& visit) {
    visit(self.header, self.name, self.of_job, self.job, self.returns);
  }
};

// The host has stopped using its cache. The handles that it leaves behind may enter again.
struct Detach {
  static constexpr uint32_t kType = 65;
  Header header;
  static void fields(auto& self, auto& visit) { visit(self.header); }
};

// Answered by Entered, unless the root has heard of a later attempt.
struct Enter {
  static constexpr uint32_t kType = 66;
  Header header;
  ClientId client = 0;
  uint32_t pid = 0;
  Rank rank = 0;
  uint64_t attempt = 0;
  bool lasting = false;
  bool returns = false;
  Revision seen = 0;
  static void fields(auto& self, auto& visit) {
    visit(self.header, self.client, self.pid, self.rank, self.attempt, self.lasting, self.returns,
          self.seen);
  }
};

// Answered by Exited.
struct Exit {
  static constexpr uint32_t kType = 67;
  Header header;
  ClientId client = 0;
  uint64_t attempt = 0;
  static void fields(auto& self, auto& visit) { visit(self.header, self.client, self.attempt); }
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

// How a side that connects stands. While it waits, it is answered by Found at each change.
struct Seek {
  enum class State : uint8_t { kWaits = 0, kTaken = 1, kEnded = 2 };
  static constexpr uint32_t kType = 73;
  Header header;
  ClientId client = 0;
  SideId side = 0;
  std::string name;
  State state = State::kWaits;
  static void fields(auto& self, auto& visit) {
    visit(self.header, self.client, self.side, self.name, self.state);
  }
};

// Asks how these keys stand at one moment, and caches nothing. Answered by Peeked.
struct Peek {
  static constexpr uint32_t kType = 74;
  Header header;
  uint64_t connection = 0;
  RequestId id = 0;
  std::vector<Entry> known;  // their keys and revisions
  bool with_values = false;
  static void fields(auto& self, auto& visit) {
    visit(self.header, self.connection, self.id, self.known, self.with_values);
  }
};

// From the root to a host

// It comes again whenever `namesake` changes.
struct Attached {
  static constexpr uint32_t kType = 96;
  Header header;
  bool namesake = false;
  static void fields(auto& self, auto& visit) { visit(self.header, self.namesake); }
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

// The handle has its keys again, as far as nobody else has written them.
struct Entered {
  static constexpr uint32_t kType = 102;
  Header header;
  ClientId client = 0;
  uint64_t attempt = 0;
  OwnerId owner = 0;
  bool replaces_lost = false;
  static void fields(auto& self, auto& visit) {
    visit(self.header, self.client, self.attempt, self.owner, self.replaces_lost);
  }
};

struct Exited {
  static constexpr uint32_t kType = 103;
  Header header;
  ClientId client = 0;
  uint64_t attempt = 0;
  static void fields(auto& self, auto& visit) { visit(self.header, self.client, self.attempt); }
};

// A handle here listens under the name, or with no backlog no longer does.
struct Listening {
  static constexpr uint32_t kType = 104;
  Header header;
  ClientId client = 0;
  OwnerId owner = 0;
  std::string name;
  uint32_t backlog = 0;
  static void fields(auto& self, auto& visit) {
    visit(self.header, self.client, self.owner, self.name, self.backlog);
  }
};

struct Found {
  static constexpr uint32_t kType = 105;
  Header header;
  ClientId client = 0;
  SideId side = 0;
  OwnerId listener = 0;  // 0 while there is none
  std::string who;
  mesh::Daemon host;
  static void fields(auto& self, auto& visit) {
    visit(self.header, self.client, self.side, self.listener, self.who, self.host);
  }
};

struct Peeked {
  static constexpr uint32_t kType = 106;
  Header header;
  uint64_t connection = 0;
  RequestId id = 0;
  std::vector<Entry> entries;  // with the values that are news; none if those are too large
  static void fields(auto& self, auto& visit) {
    visit(self.header, self.connection, self.id, self.entries);
  }
};

// Between the hosts of a connection's two sides

enum class Stage : uint8_t { kSeeking = 0, kAsking, kAccepted, kReplied, kConfirmed };

// All that the other side must know of this one. It is sent at each change, and after each outage.
// From a listener's host, kSeeking means that nobody listens there.
struct Tie {
  static constexpr uint32_t kType = 128;
  Header header;  // unused
  SideId side = 0;
  uint64_t attempt = 0;  // random, for each listener that is asked
  Stage stage = Stage::kSeeking;
  Cause cause = Cause::kNone;
  Error error;
  bool is_last = false;  // nothing answers it
  std::string who;
  Value value;
  OwnerId listener = 0;
  std::string name;
  bool has_waited = false;  // for a listener, so that a full queue does not turn it away
  static void fields(auto& self, auto& visit) {
    visit(self.header, self.side, self.attempt, self.stage, self.cause, self.error, self.is_last,
          self.who, self.value, self.listener, self.name, self.has_waited);
  }
};

using Message = std::variant<Attach, Detach, Enter, Exit, Forward, Fetch, Forget, Dropped, Vouch,
                             Seek, Peek, Attached, Detached, Return, Fetched, Drop, Challenge,
                             Entered, Exited, Listening, Found, Peeked, Tie>;

// Nothing for a message of an unknown type. Throws ParseError.
std::optional<Message> decode_between_daemons(const Bytes& bytes);
// With no frame.
Rope encode(const Message& message);

}  // namespace rdzv::store
