// The mesh protocol, between daemons. docs/internals/mesh-protocol.md explains it.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "proto/frame.hpp"
#include "proto/mesh_fleet.hpp"
#include "proto/mesh_members.hpp"
#include "proto/mesh_rounds.hpp"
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

// Fixes the members. Their host then commits them, and arrives for round 0.
struct Start {
  static constexpr uint32_t kType = 32;
  JobName name;
  JobId job = 0;
  uint32_t size = 0;
  std::vector<Seat> seats;  // this host's
  HostIndex index = 0;
  uint32_t hosts = 0;
  std::vector<Address> addresses;  // of this host, as the root knows them
  static void fields(auto& self, auto& visit) {
    visit(self.name, self.job, self.size, self.seats, self.index, self.hosts, self.addresses);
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

// A piece of a message about one of a user's stores (see store.hpp).
struct StoreData {
  static constexpr uint32_t kType = 64;
  Uid uid = 0;
  bool last = false;
  Rope bytes;
  static void fields(auto& self, auto& visit) { visit(self.uid, self.last, self.bytes); }
};

using Message =
    std::variant<Announce, Withdraw, Vouch, Expect, Start, Refuse, Challenge, WantPlacement, Ask,
                 Report, Arrive, Result, Go, Data, Undelivered, Retry, HostState, RootState,
                 WantRoster, Inquire, Found, Successor, Apply, Retract, Admit, Moved, Redirect,
                 StoreData, Cancel, Evict, Query, QueryReply>;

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
