// The values that describe a job and what its ranks do in it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/address.hpp"
#include "common/bytes.hpp"
#include "common/duration.hpp"
#include "common/wire.hpp"
#include "proto/error.hpp"

namespace rdzv {

using Uid = uint32_t;
using Ticket = uint64_t;  // new for each attempt at a job's first call

constexpr uint16_t kDefaultPort = 7477;
constexpr const char* kDefaultSocket = "/run/rdma-rendezvous/socket";
constexpr Duration kDefaultTimeout = 60s;
constexpr Duration kDefaultRetryDelay = 1s;
constexpr uint32_t kDefaultMaxRanks = 1 << 20;

enum class Operation : uint8_t {
  kExchange = 0,
  kEach = 1,
  kBarrier = 2,
  // These three are no rounds. They end with the roster of the job's successor.
  kShrink = 3,
  kReplace = 4,
  kEnter = 5,  // a newcomer's side of kReplace
  kSplit = 6,  // what a daemon makes of an exchange of colors and keys: see local::Call
  // A round that passes like a barrier if nobody waits to enter, and otherwise ends with a
  // proposal.
  kGrow = 7,
  kCommit = 8,    // what a rank calls once it has that proposal
  kEnterAny = 9,  // a newcomer's side of kGrow
};

// Whether every rank gives one payload, and gets all.
inline bool is_exchange(Operation operation) {
  return operation == Operation::kExchange || operation == Operation::kSplit;
}

inline bool is_round(Operation operation) {
  return operation <= Operation::kBarrier || operation == Operation::kSplit ||
         operation == Operation::kGrow;
}

// Whether a round's only result is that every rank has come.
inline bool only_passes(Operation operation) {
  return operation == Operation::kBarrier || operation == Operation::kGrow;
}

inline bool is_entry(Operation operation) {
  return operation == Operation::kEnter || operation == Operation::kEnterAny;
}

inline bool is_succession(Operation operation) {
  return operation == Operation::kShrink || operation == Operation::kReplace ||
         operation == Operation::kCommit;
}

inline const char* operation_name(Operation operation) {
  switch (operation) {
    case Operation::kExchange: return "exchange";
    case Operation::kEach: return "per-peer exchange";
    case Operation::kBarrier: return "barrier";
    case Operation::kSplit: return "split";
    case Operation::kShrink: return "shrink";
    case Operation::kReplace:
    case Operation::kEnter: return "replace";
    case Operation::kGrow:
    case Operation::kCommit:
    case Operation::kEnterAny: return "grow";
  }
  return "unknown operation";
}

// How many newcomers a grow takes in.
struct Intake {
  uint32_t at_least = 0;
  uint32_t at_most = 0;

  bool operator==(const Intake&) const = default;
  static void fields(auto& self, auto& visit) { visit(self.at_least, self.at_most); }
};

// A first call's step is part of the name that its rank joins under, so that different steps never
// meet. The two are set apart by a NUL, which no library lets into a name.
inline std::string name_with_step(const std::string& job, const std::string& step) {
  return step.empty() ? job : job + '\0' + step;
}

// The digest of a secret is part of a job's or a store's name too, after two NULs and before any
// step. Whoever has the digest can join, so only public_name() may be shown or logged.
constexpr std::string_view kSecretMark{"\0\0", 2};
constexpr size_t kDigestLength = 32;
inline std::string name_with_secret(std::string_view name, std::string_view digest) {
  return std::string(name).append(digest.empty() ? "" : kSecretMark).append(digest);
}
inline std::string_view public_name(std::string_view name) {
  return name.substr(0, name.find('\0'));
}

// Without the step, but with the digest.
inline std::string_view job_of(std::string_view name) {
  const size_t end = public_name(name).size();
  if (!name.substr(end).starts_with(kSecretMark)) return name.substr(0, end);
  return name.substr(0, name.find('\0', end + kSecretMark.size()));
}
inline std::string_view digest_of(std::string_view name) {
  const std::string_view job = job_of(name);
  return job.substr(std::min(public_name(job).size() + kSecretMark.size(), job.size()));
}
inline std::string_view step_of(std::string_view name) {
  return name.substr(std::min(job_of(name).size() + 1, name.size()));
}

enum class Kind : uint8_t { kBytes = 0, kJson = 1 };

// A payload. Its rank is the destination on the way in, and the source on the way out.
struct Part {
  Rank rank = 0;
  Kind kind = Kind::kBytes;
  Bytes data;

  bool operator==(const Part&) const = default;
  static void fields(auto& self, auto& visit) { visit(self.rank, self.kind, self.data); }
};

// Where the ranks are expected to run. It only improves error messages.
struct Placement {
  std::vector<HostPort> hosts;    // each once; a port is that of the host's daemon
  std::vector<uint32_t> host_of;  // by rank, an index into hosts; empty unless it is certain

  bool operator==(const Placement&) const = default;
  static void fields(auto& self, auto& visit) { visit(self.hosts, self.host_of); }
};

// Which daemon is the root of a job that names none.
enum class RootFallback : uint8_t {
  kDefaultOrLocal = 0,  // the configured default, or else the local daemon
  kLocal = 1,           // the job is known to be on one host
  kDefaultOnly = 2,     // the job may span hosts, so with no configured default it fails
};

// Which of a script's commands with no step this is. Ranks whose last commands all succeeded are
// in step whatever they have counted, so the number matters only after a failure.
struct CommandCount {
  uint32_t number = 0;         // from 1; 0 for a program, which meets any
  bool after_failure = false;  // so others may have completed the command that this one repeats
  bool gave_up = false;  // on a command since its last success, which others may have yet to run
  uint64_t program = 0;  // a hash of the command line, if the job is all of one launch

  static void fields(auto& self, auto& visit) {
    visit(self.number, self.after_failure, self.gave_up, self.program);
  }
};

// torchrun starts no worker before all its agents run. So a worker that is older than the agent of
// another rank is left over from an earlier launch. An age that is not known is 0.
struct LaunchAge {
  uint64_t agent_ms = 0;
  uint64_t worker_ms = 0;
  uint64_t clock_ms = 0;  // since 1970, when they had those ages

  LaunchAge after(uint64_t ms) const {
    const auto later = [ms](uint64_t value) { return value == 0 ? 0 : value + ms; };
    return {later(agent_ms), later(worker_ms), later(clock_ms)};
  }
  static void fields(auto& self, auto& visit) {
    visit(self.agent_ms, self.worker_ms, self.clock_ms);
  }
};

// One rank of a mesh job. A daemon leaves the placement encoded, as Bytes.
template <class PlacementForm>
struct BasicMeshRank {
  std::string job;
  Rank rank = 0;
  uint32_t size = 0;
  HostPort root;  // no host: see fallback
  RootFallback fallback = RootFallback::kDefaultOrLocal;
  PlacementForm placement;
  std::string evidence;  // see evidence.hpp
  CommandCount command;
  std::optional<LaunchAge> age;  // when the join is sent

  static void fields(auto& self, auto& visit) {
    visit(self.job, self.rank, self.size, self.root, self.fallback, self.placement, self.evidence,
          self.command, self.age);
  }
};

using MeshRank = BasicMeshRank<Placement>;

// One rank of a pairwise job.
struct PairwiseRank {
  std::string file;  // the network file's name, for messages
  Rank rank = 0;
  std::vector<HostPort> hosts;  // by rank
  uint64_t retry_delay_ms = to_ms(kDefaultRetryDelay);

  static void fields(auto& self, auto& visit) {
    visit(self.file, self.rank, self.hosts, self.retry_delay_ms);
  }
};

}  // namespace rdzv
