// The messages of the mesh protocol that keep a job's membership beyond any one daemon's life. Each
// names its job by the id of the roster. docs/internals/mesh-protocol.md specifies them.
#pragma once

#include <optional>

#include "proto/losses.hpp"
#include "proto/mesh_values.hpp"

namespace rdzv::mesh {

// A rank that is connected to its daemon.
struct Attendee {
  Rank rank = 0;
  Round rounds = 0;             // that it has completed
  std::optional<Arrival> call;  // if that waits for the census
  JobId committed = 0;          // the successor that it has agreed to, if any
  static void fields(auto& self, auto& visit) {
    visit(self.rank, self.rounds, self.call, self.committed);
  }
};

// All that a host knows of a job. It replaces what that host said before.
struct Attend {
  static constexpr uint32_t kType = 25;
  JobId job = 0;
  Uid uid = 0;
  HostIndex host = 0;
  bool stays = false;    // otherwise this is its last word
  uint32_t skipped = 0;  // how many roots it would prefer, but cannot reach
  JobId session = 0;     // the latest whose Start it has seen
  std::vector<Attendee> members;
  std::optional<uint64_t> waited_ms;  // if a rank waits, in a call or a watch
  Losses losses;                      // with no host_lost, which each root finds for itself
  std::optional<Error> failure;
  std::vector<Bytes> commitments;  // the rosters of successors that this root may not know
  Bytes roster;                    // if the root wants it
  bool wants_standing = false;
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.uid, self.host, self.stays, self.skipped, self.session, self.members,
          self.waited_ms, self.losses, self.failure, self.commitments, self.roster,
          self.wants_standing);
  }
};

// Answers Inquire, if there is anything to tell.
struct Found {
  static constexpr uint32_t kType = 26;
  JobId job = 0;
  Uid uid = 0;
  Losses losses;
  std::optional<Error> failure;
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.uid, self.losses, self.failure);
  }
};

// A new process offers to take a lost rank, or with a size of 0 takes the offer back.
struct Apply {
  static constexpr uint32_t kType = 27;
  JobName name;
  Seat seat;
  uint32_t size = 0;
  uint32_t pid = 0;
  uint32_t pid_space = 0;
  static void fields(auto& self, auto& visit) {
    visit(self.name, self.seat, self.size, self.pid, self.pid_space);
  }
};

struct WantRoster {
  static constexpr uint32_t kType = 39;
  JobId job = 0;
  Uid uid = 0;
  static void fields(auto& self, auto& visit) { visit(self.job, self.uid); }
};

// What the root knows of the job.
struct Standing {
  static constexpr uint32_t kType = 40;
  JobId job = 0;
  Uid uid = 0;
  Losses losses;
  std::optional<Error> failure;  // why no further call can succeed
  Round rounds = 0;              // the most that any rank is known to have completed
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.uid, self.losses, self.failure, self.rounds);
  }
};

// Are the processes of these ranks, which have not come back to their daemon, still there?
struct Inquire {
  static constexpr uint32_t kType = 41;
  JobId job = 0;
  Uid uid = 0;
  uint32_t pid_space = 0;
  RankSet ranks;
  std::vector<uint32_t> pids;
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.uid, self.pid_space, self.ranks, self.pids);
  }
};

// Answers the ranks that shrink or replace: a roster to commit to, the one that a majority has
// committed to, or why there can be none.
struct Successor {
  static constexpr uint32_t kType = 42;
  JobId job = 0;
  Uid uid = 0;
  JobId successor = 0;
  RankSet survivors;
  Bytes roster;
  bool decided = false;
  std::optional<Error> refusal;
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.uid, self.successor, self.survivors, self.roster, self.decided,
          self.refusal);
  }
};

// Answers Apply.
struct Admit {
  static constexpr uint32_t kType = 43;
  JobName name;
  Seat seat;
  Bytes roster;
  static void fields(auto& self, auto& visit) { visit(self.name, self.seat, self.roster); }
};

}  // namespace rdzv::mesh
