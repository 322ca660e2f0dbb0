// The mesh protocol, between daemons. docs/internals/mesh-protocol.md specifies it.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "proto/frame.hpp"
#include "proto/mesh_census.hpp"
#include "proto/mesh_fleet.hpp"
#include "proto/mesh_gather.hpp"
#include "proto/mesh_tunnel.hpp"

namespace rdzv::mesh {

constexpr uint32_t kVersion = 2;
constexpr std::string_view kMagic = "rdma-rendezvous";

// On a link

// Its layout is the same in every version, so that two daemons can tell which to upgrade.
struct Hello {
  static constexpr uint32_t kType = 1;
  std::string magic{kMagic};
  uint32_t oldest_version = kVersion;
  uint32_t newest_version = kVersion;
  Daemon daemon;
  uint16_t wildcard_port = 0;  // where it listens on every address, if it does
  std::string release;
  uint32_t padding = 0;  // bytes of Padding that follow in the same write, as in the answer
  static void fields(auto& self, auto& visit) {
    visit(self.magic, self.oldest_version, self.newest_version, self.daemon, self.wildcard_port,
          self.release, self.padding);
  }
};

// Attaches the link to the channel between its two daemons.
struct Resume {
  static constexpr uint32_t kType = 2;
  uint64_t epoch = 0;       // the sender's; it grows each time the sender starts afresh
  uint64_t peer_epoch = 0;  // the receiver's, as far as the sender knows it; else 0
  static void fields(auto& self, auto& visit) { visit(self.epoch, self.peer_epoch); }
};

struct Ack {
  static constexpr uint32_t kType = 3;
  uint64_t received = 0;
  bool ping = false;  // asks for an Ack at once
  static void fields(auto& self, auto& visit) { visit(self.received, self.ping); }
};

struct Carry {
  static constexpr uint32_t kType = 4;
  uint64_t sequence = 0;  // from 1
  uint64_t received = 0;
  Rope message;
  static void fields(auto& self, auto& visit) { visit(self.sequence, self.received, self.message); }
};

// Says nothing, and shows whether large packets get through.
struct Padding {
  static constexpr uint32_t kType = 5;
  std::string bytes;
  static void fields(auto& self, auto& visit) { visit(self.bytes); }
};

using LinkMessage = std::variant<Hello, Resume, Ack, Carry, Padding, Bundle>;

// Carried from a host to the root

struct Announce {
  static constexpr uint32_t kType = 16;
  JobName name;
  std::vector<Claim> claims;
  static void fields(auto& self, auto& visit) { visit(self.name, self.claims); }
};

struct Withdraw {
  static constexpr uint32_t kType = 17;
  JobName name;
  Seat seat;
  Departure departure = Departure::kLeft;
  static void fields(auto& self, auto& visit) { visit(self.name, self.seat, self.departure); }
};

// Answers Challenge. Any Withdraw that was due came before it.
struct Vouch {
  static constexpr uint32_t kType = 18;
  JobName name;
  Seat seat;
  static void fields(auto& self, auto& visit) { visit(self.name, self.seat); }
};

// Answers WantPlacement.
struct Expect {
  static constexpr uint32_t kType = 19;
  JobName name;
  Bytes placement;  // a Placement, left encoded as the client gave it
  static void fields(auto& self, auto& visit) { visit(self.name, self.placement); }
};

struct Arrive {
  static constexpr uint32_t kType = 20;
  JobId job = 0;
  Round round = 0;
  std::vector<Arrival> arrivals;
  static void fields(auto& self, auto& visit) { visit(self.job, self.round, self.arrivals); }
};

struct Depart {
  static constexpr uint32_t kType = 21;
  JobId job = 0;
  Round round = 0;  // the first that the rank did not complete
  Rank rank = 0;
  Departure departure = Departure::kLeft;
  std::string trouble;  // that the host had with reaching the root when the rank timed out
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.round, self.rank, self.departure, self.trouble);
  }
};

// The host cannot finish the round, because of `culprit`, which may be the host itself.
struct Abort {
  static constexpr uint32_t kType = 22;
  JobId job = 0;
  Round round = 0;
  HostIndex culprit = 0;
  Error error;
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.round, self.culprit, self.error);
  }
};

// The host has nothing left to do for the job.
struct Done {
  static constexpr uint32_t kType = 23;
  JobId job = 0;
  static void fields(auto& self, auto& visit) { visit(self.job); }
};

// Who is missing? Answered by Report.
struct Ask {
  static constexpr uint32_t kType = 24;
  JobName name;
  JobId job = 0;  // 0 until the job has started
  Round round = 0;
  uint64_t serial = 0;             // 0 if it only tells of trouble
  std::string trouble;             // with delivering this host's data
  std::vector<HostIndex> awaited;  // hosts whose data it waits for
  bool at_deadline = false;        // so the answer is worth a search for near misses
  uint64_t known = 0;              // the digest of the missing ranks that the host has
  static void fields(auto& self, auto& visit) {
    visit(self.name, self.job, self.round, self.serial, self.trouble, self.awaited,
          self.at_deadline, self.known);
  }
};

// Carried from the root to a host

struct Partner {
  HostIndex index = 0;
  Daemon daemon;
  static void fields(auto& self, auto& visit) { visit(self.index, self.daemon); }
};

// What makes a job outlive its daemons. Its rounds then run in sessions, each with an id of its
// own.
struct Lasting {
  JobId roster = 0;
  std::optional<Round> resumed_from;  // the job's round that is this session's round 0
  std::vector<Address> addresses;     // of this host, as the root knows them; in the first session
  static void fields(auto& self, auto& visit) {
    visit(self.roster, self.resumed_from, self.addresses);
  }
};

// Fixes the members, and starts round 0.
struct Start {
  static constexpr uint32_t kType = 32;
  JobName name;
  JobId job = 0;
  uint32_t size = 0;
  std::vector<Seat> seats;  // this host's
  HostIndex index = 0;
  uint32_t hosts = 0;
  uint32_t radix = 0;
  std::vector<Partner> partners;  // the hosts that this one may send to
  uint32_t relay = 0;             // see Go
  uint32_t root_host = 0;         // 1 + the root's own index; 0 if it has no rank
  std::optional<Lasting> lasting;
  bool gathers = false;  // payloads that can ride with their Arrival should, in later rounds
  FirstRound first = FirstRound::kTransfer;  // with any other, a Go brings the partners
  static void fields(auto& self, auto& visit) {
    visit(self.name, self.job, self.size, self.seats, self.index, self.hosts, self.radix,
          self.partners, self.relay, self.root_host, self.lasting, self.gathers, self.first);
  }
};

struct Refuse {
  static constexpr uint32_t kType = 33;
  JobName name;
  Seat seat;
  Error error;
  static void fields(auto& self, auto& visit) { visit(self.name, self.seat, self.error); }
};

// Another process claims this seat's rank. Is its holder still there?
struct Challenge {
  static constexpr uint32_t kType = 34;
  JobName name;
  Seat seat;
  static void fields(auto& self, auto& visit) { visit(self.name, self.seat); }
};

struct WantPlacement {
  static constexpr uint32_t kType = 35;
  JobName name;
  static void fields(auto& self, auto& visit) { visit(self.name); }
};

// Every rank has arrived for a later round.
struct Go {
  static constexpr uint32_t kType = 36;
  JobId job = 0;
  Round round = 0;
  uint32_t relay = 0;  // 1 + the index of the host that gathers for all in this round, or 0
  std::vector<Partner> partners;  // if the host has not had them yet
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.round, self.relay, self.partners);
  }
};

// What becomes of a lasting job when its session ends.
enum class Sequel : uint8_t {
  kNone = 0,
  kRepeat = 1,   // it goes on, and calls for that round are made again
  kCarryOn = 2,  // it goes on, unless a host has not completed that round
};

// The job is over from this round on, and whoever calls for it gets the error. A job that ends well
// ends so too, from the first round that nobody calls for.
struct End {
  static constexpr uint32_t kType = 37;
  JobId job = 0;
  Round round = 0;
  Error error;
  Sequel sequel = Sequel::kNone;
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.round, self.error, self.sequel);
  }
};

struct Diagnosis {
  RankSet missing;
  std::string brief;  // whom it waits for: "node3"
  std::string text;   // the missing ranks, and the cause for each host
  static void fields(auto& self, auto& visit) { visit(self.missing, self.brief, self.text); }
};

inline size_t footprint(const Diagnosis& why) {
  return why.missing.footprint() + why.brief.capacity() + why.text.capacity();
}

struct Report {
  static constexpr uint32_t kType = 38;
  static constexpr uint64_t kNobodyMissing = 1;  // as a digest
  JobName name;
  JobId job = 0;
  uint64_t serial = 0;
  Diagnosis diagnosis;
  uint64_t digest = 0;  // of the missing ranks, which are left out if the Ask knew them
  static void fields(auto& self, auto& visit) {
    visit(self.name, self.job, self.serial, self.diagnosis, self.digest);
  }
};

// Carried between hosts

// A piece of the batch that one host sends another in one step of a round.
struct Data {
  static constexpr uint32_t kType = 48;
  JobId job = 0;
  Uid uid = 0;
  Round round = 0;
  uint32_t step = 0;
  HostIndex from = 0;
  uint32_t piece = 0;
  bool last = false;
  Rope bytes;
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.uid, self.round, self.step, self.from, self.piece, self.last, self.bytes);
  }
};

// A piece of a message about one of a user's stores (see store.hpp).
struct StoreData {
  static constexpr uint32_t kType = 64;
  Uid uid = 0;
  bool last = false;
  Rope bytes;
  static void fields(auto& self, auto& visit) { visit(self.uid, self.last, self.bytes); }
};

using Message = std::variant<Announce, Withdraw, Vouch, Expect, Arrive, Depart, Abort, Done, Ask,
                             Start, Refuse, Challenge, WantPlacement, Go, End, Report, Data, Attend,
                             Found, Apply, WantRoster, Standing, Inquire, Successor, Admit,
                             StoreData, AttendWithSecret, Cancel, Evict, Query, QueryReply, Result>;

// Nothing for a message of an unknown type. These throw ParseError.
std::optional<LinkMessage> decode_link_message(const Bytes& body);
std::optional<Message> decode_carried(const Bytes& message);

Rope encode(const LinkMessage& message);  // as a frame
Rope encode_unframed(const LinkMessage& message);
Rope encode_carried(const Message& message);
// A message that its receiver skips.
Rope encode_nothing();
// The job whose payloads are in an Arrive or a Result, or 0.
JobId payloads_in(const Message& message);
// What is still worth sending of such a message once the job is over from that round. Nothing if
// it is of an earlier one.
std::optional<Rope> without_payloads(const Rope& message, Round round);

}  // namespace rdzv::mesh
