// The local protocol, between a client and its daemon. See docs/internals/local-protocol.md.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "proto/frame.hpp"
#include "proto/local_peers.hpp"
#include "proto/losses.hpp"
#include "proto/roster.hpp"
#include "proto/status.hpp"

namespace rdzv::local {

constexpr uint32_t kVersion = 1;

using RequestId = uint64_t;

// From the client

// The first message on a connection. It has no answer, unless it is refused.
struct Hello {
  static constexpr uint32_t kType = 1;
  uint32_t oldest_version = kVersion;
  uint32_t newest_version = kVersion;
  static void fields(auto& self, auto& visit) { visit(self.oldest_version, self.newest_version); }
};

template <class PlacementForm>
struct BasicJoinMesh {
  static constexpr uint32_t kType = 2;
  BasicMeshRank<PlacementForm> member;
  Ticket ticket = 0;
  bool lasting = true;      // as every job is, whatever this says
  uint32_t local_size = 0;  // how many of the job's ranks are on this host, if that is known
  // New fields go into `member`, since a client may send two more here, which are ignored.
  static void fields(auto& self, auto& visit) {
    visit(self.member, self.ticket, self.lasting, self.local_size);
  }
};
using JoinMesh = BasicJoinMesh<Placement>;

// The same, for a name with a digest in it.
template <class PlacementForm>
struct BasicJoinWithSecret : BasicJoinMesh<PlacementForm> {
  static constexpr uint32_t kType = 15;
};
using JoinWithSecret = BasicJoinWithSecret<Placement>;

struct JoinPairwise {
  static constexpr uint32_t kType = 3;
  PairwiseRank member;
  static void fields(auto& self, auto& visit) { visit(self.member); }
};

// The one successor of its job that a rank has agreed to.
struct Commitment {
  mesh::JobId successor = 0;
  Bytes roster;
  static void fields(auto& self, auto& visit) { visit(self.successor, self.roster); }
};

// Answered by a Result, a Successor or a Failure.
template <class Parts>
struct BasicCall {
  static constexpr uint32_t kType = 4;
  Operation operation = Operation::kExchange;
  uint64_t timeout_ms = 0;
  uint64_t elapsed_ms = 0;  // of the timeout, when the call is repeated after a reconnect
  bool wants_progress = false;
  Parts parts;       // exchange: one; each: in ascending order of destination; barrier: none
  std::string step;  // of a call after a job's first
  std::optional<Commitment> commitment;  // of a shrink or a replace
  bool is_value = false;  // of an exchange. Without it, the bytes "split COLOR KEY" are a split
  std::optional<Intake> intake;  // of a grow
  uint64_t evict_after_ms = 0;   // of a shrink, from its start; 0 for never
  static void fields(auto& self, auto& visit) {
    visit(self.operation, self.timeout_ms, self.elapsed_ms, self.wants_progress, self.parts,
          self.step, self.commitment, self.is_value, self.intake, self.evict_after_ms);
  }
};
using Call = BasicCall<std::vector<Part>>;

// The last message of a rank that goes on purpose.
struct Leave {
  static constexpr uint32_t kType = 5;
  bool cancelled = false;
  static void fields(auto& self, auto& visit) { visit(self.cancelled); }
};

// Answered by a StatusReply.
struct GetStatus {
  static constexpr uint32_t kType = 6;
  static void fields(auto& /*self*/, auto& visit) { visit(); }
};

// Asks for the caller's latest exchange in either job, or in any if both are empty. Answered by a
// PeersReply and then a Result, or by a Failure. `job` has the digest of any secret, even with no
// name.
struct GetPeers {
  static constexpr uint32_t kType = 7;
  std::string job;
  std::vector<HostPort> network;  // the pairwise job of these hosts
  static void fields(auto& self, auto& visit) { visit(self.job, self.network); }
};

// Answered by a MetricsReply.
struct GetMetrics {
  static constexpr uint32_t kType = 8;
  static void fields(auto& /*self*/, auto& visit) { visit(); }
};

// Asks the daemon to shake hands with other daemons. Answered by a ProbeReply.
struct Probe {
  static constexpr uint32_t kType = 9;
  static constexpr size_t kMostHosts = 1024;
  std::vector<HostPort> hosts;
  uint64_t timeout_ms = 0;
  static void fields(auto& self, auto& visit) { visit(self.hosts, self.timeout_ms); }
};

// A request with an id, so that several can be under way. Each reply to it comes in an Answer.
struct Tagged {
  static constexpr uint32_t kType = 10;
  RequestId id = 0;  // not 0, and not that of a request under way
  uint64_t reserved = 0;
  uint64_t also_reserved = 0;
  Rope request;  // a message with no frame
  static void fields(auto& self, auto& visit) {
    visit(self.id, self.reserved, self.also_reserved, self.request);
  }
};

// A request to a store (see store.hpp). It needs an id, and is answered by StoreReplies or a
// Failure.
struct StoreRequest {
  static constexpr uint32_t kType = 16;
  Rope message;
  static void fields(auto& self, auto& visit) { visit(self.message); }
};

// Joins a job that has started, in place of a JoinMesh.
struct Rejoin {
  static constexpr uint32_t kType = 11;
  Roster roster;
  Rank rank = 0;
  mesh::Round rounds = 0;    // that the rank has completed
  bool uncommitted = false;  // it says that it has agreed to no successor
  static void fields(auto& self, auto& visit) {
    visit(self.roster, self.rank, self.rounds, self.uncommitted);
  }
};

// The rank's call has failed, or is given up, but the rank stays in its job.
struct Abandon {
  static constexpr uint32_t kType = 12;
  mesh::Round rounds = 0;
  Error error;
  static void fields(auto& self, auto& visit) { visit(self.rounds, self.error); }
};

// Answered by a Lost, and by another whenever more is known. It replaces the connection's last.
struct Watch {
  static constexpr uint32_t kType = 13;
  std::optional<Roster> roster;  // in a connection's first
  Rank rank = 0;
  uint64_t wait_ms = 0;  // for how long this counts as waiting on the job's hosts
  static void fields(auto& self, auto& visit) { visit(self.roster, self.rank, self.wait_ms); }
};

// Has the daemon refuse new jobs, or take them again. Answered by a StatusReply.
struct Drain {
  static constexpr uint32_t kType = 14;
  bool on = false;
  static void fields(auto& self, auto& visit) { visit(self.on); }
};

// Ends the live jobs of a name. Answered by a Cancelled.
struct Cancel {
  static constexpr uint32_t kType = 17;
  static constexpr size_t kLongestReason = 1024;
  std::string job;  // with the digest of its secret, which root may leave out
  Uid uid = 0;      // the job's
  std::string reason;
  RankSet ranks;  // of an EvictRanks
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.uid, self.reason, self.ranks);
  }
};

// The same for some ranks only. It has its own type, since a daemon that passed over them would end
// the whole job.
struct EvictRanks : Cancel {
  static constexpr uint32_t kType = 19;
};

// Makes a request of other hosts' daemons, as the caller. Answered by a HostReply for each host, in
// any order.
struct AskHosts {
  static constexpr uint32_t kType = 18;
  static constexpr size_t kLargestRequest = 8192;
  std::vector<HostPort> hosts;  // at most Probe::kMostHosts
  uint64_t timeout_ms = 0;      // for each
  std::string request;          // a GetStatus or a Cancel, with no frame
  static void fields(auto& self, auto& visit) { visit(self.hosts, self.timeout_ms, self.request); }
};

using Request =
    std::variant<Hello, JoinMesh, JoinPairwise, Call, Leave, GetStatus, GetPeers, GetMetrics, Probe,
                 Tagged, Rejoin, Abandon, Watch, Drain, StoreRequest, JoinWithSecret, Cancel,
                 AskHosts, ShowQueuePairs, FindPeers, ReadPeers, EvictRanks>;
// A Request as the daemon reads it, with the lists that may be long still encoded.
using PackedJoinMesh = BasicJoinMesh<Bytes>;
using PackedCall = BasicCall<wire::Packed<Part>>;
using PackedRequest = std::variant<Hello, PackedJoinMesh, JoinPairwise, PackedCall, Leave,
                                   GetStatus, GetPeers, GetMetrics, Probe, Tagged, Rejoin, Abandon,
                                   Watch, Drain, StoreRequest, BasicJoinWithSecret<Bytes>, Cancel,
                                   AskHosts, ShowQueuePairs, FindPeers, ReadPeers, EvictRanks>;

// From the daemon

// Others may now get this rank's payload, so the call must not be repeated after a reconnect.
struct Committed {
  static constexpr uint32_t kType = 32;
  static void fields(auto& /*self*/, auto& visit) { visit(); }
};

// A table of parts (see result_table.hpp). If it is empty, a sealed memfd that came with this
// frame holds the table.
struct Result {
  static constexpr uint32_t kType = 33;
  Rope table;
  static void fields(auto& self, auto& visit) { visit(self.table); }
};

struct Failure {
  static constexpr uint32_t kType = 34;
  Error error;
  bool harmless = false;  // only this request was refused, and the job is as it was
  static void fields(auto& self, auto& visit) { visit(self.error, self.harmless); }
};

struct Notice {
  static constexpr uint32_t kType = 35;
  bool progress = false;  // otherwise a warning
  std::string text;
  static void fields(auto& self, auto& visit) { visit(self.progress, self.text); }
};

struct StatusReply {
  static constexpr uint32_t kType = 36;
  Status status;
  static void fields(auto& self, auto& visit) { visit(self.status); }
};

struct PeersReply {
  static constexpr uint32_t kType = 37;
  JobStatus job;
  Placement placement;  // where the ranks really are
  static void fields(auto& self, auto& visit) { visit(self.job, self.placement); }
};

struct MetricsReply {
  static constexpr uint32_t kType = 38;
  Metrics metrics;
  static void fields(auto& self, auto& visit) { visit(self.metrics); }
};

struct ProbeReply {
  static constexpr uint32_t kType = 39;
  std::vector<HostStatus> hosts;  // in the order asked
  static void fields(auto& self, auto& visit) { visit(self.hosts); }
};

// A reply to a Tagged request.
struct Answer {
  static constexpr uint32_t kType = 41;
  RequestId id = 0;
  Rope reply;  // a message with no frame
  static void fields(auto& self, auto& visit) { visit(self.id, self.reply); }
};

struct StoreReply {
  static constexpr uint32_t kType = 48;
  Rope message;
  static void fields(auto& self, auto& visit) { visit(self.message); }
};

// Comes before a job's first Result, and with no roster before the first from another root.
struct Members {
  static constexpr uint32_t kType = 42;
  Bytes roster;
  std::string root;  // as messages name it
  static void fields(auto& self, auto& visit) { visit(self.roster, self.root); }
};

// Unless it is `decided`, the client commits to it, and calls again.
struct Successor {
  static constexpr uint32_t kType = 43;
  Bytes roster;
  bool decided = false;
  static void fields(auto& self, auto& visit) { visit(self.roster, self.decided); }
};

struct Lost {
  static constexpr uint32_t kType = 44;
  Losses losses;
  bool answers = false;  // a Watch; otherwise it is news
  static void fields(auto& self, auto& visit) { visit(self.losses, self.answers); }
};

struct Cancelled {
  static constexpr uint32_t kType = 45;
  std::vector<JobStatus> jobs;  // as they were. A `detail` says why other hosts may not be told
  static void fields(auto& self, auto& visit) { visit(self.jobs); }
};

struct HostReply {
  static constexpr uint32_t kType = 46;
  uint32_t index = 0;  // of the host, as it was asked
  Bytes reply;         // its reply or a Failure, with no frame
  static void fields(auto& self, auto& visit) { visit(self.index, self.reply); }
};

using Reply = std::variant<Committed, Result, Failure, Notice, StatusReply, PeersReply,
                           MetricsReply, ProbeReply, Answer, Members, Successor, Lost, StoreReply,
                           Cancelled, HostReply, PeersFound, PeersPage>;

// Nothing for a message of an unknown type. These throw ParseError.
std::optional<Request> decode_request(const Bytes& body, size_t longest_list = kDefaultMaxRanks);
std::optional<Reply> decode_reply(const Bytes& body);
std::optional<Reply> unwrap(const Answer& answer);

Tagged tag(const Request& request, RequestId id);
// Turns the frame of a reply into that of its Answer.
Rope answer_frame(RequestId id, Rope frame);

Rope encode(const Request& request);
Rope encode(const Reply& reply);

}  // namespace rdzv::local
