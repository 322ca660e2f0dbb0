// The messages of the mesh protocol on who is in a job that has started, and whether it goes on.
// Each side tells all that it knows, so either can be made again from what the other says.
#pragma once

#include <optional>

#include "proto/losses.hpp"
#include "proto/mesh_values.hpp"

namespace rdzv::mesh {

// The job is over from this round on, and whoever calls for it gets the error. A job that ends well
// ends so too, from the first round that nobody calls for.
struct Ending {
  Round round = 0;
  Error error;
  static void fields(auto& self, auto& visit) { visit(self.round, self.error); }
};

enum class Activity : uint8_t {
  kIdle = 0,
  kCalling = 1,
  kTimedOut = 2,  // in its latest call
  kGone = 3,
};

// A rank that is connected to its daemon, or was until it went.
struct RankState {
  Rank rank = 0;
  Round rounds = 0;  // that it has completed
  Activity activity = Activity::kIdle;
  JobId committed = 0;  // the successor that it has agreed to, if any
  static void fields(auto& self, auto& visit) {
    visit(self.rank, self.rounds, self.activity, self.committed);
  }
};

// All that a host knows of a job, but for its calls. It replaces what that host said before.
struct HostState {
  static constexpr uint32_t kType = 25;
  JobId job = 0;
  Uid uid = 0;
  std::string secret;  // its digest, since a job's id can be guessed
  HostIndex host = 0;
  Round rounds = 0;       // the most that a rank there has completed
  bool stays = false;     // otherwise this is its last word
  bool moving = false;    // it is in an attempt, which it will finish even if it does not stay
  bool watching = false;  // a rank waits for losses
  uint32_t skipped = 0;   // how many roots it would prefer, but cannot reach
  std::vector<RankState> ranks;
  Losses losses;  // with no host_lost, which each root finds for itself
  std::optional<Ending> ending;
  std::vector<Bytes> commitments;  // the rosters of successors that this root may not know
  Bytes roster;                    // if the root wants it
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.uid, self.secret, self.host, self.rounds, self.stays, self.moving,
          self.watching, self.skipped, self.ranks, self.losses, self.ending, self.commitments,
          self.roster);
  }
};

// What the root knows of the job.
struct RootState {
  static constexpr uint32_t kType = 40;
  JobId job = 0;
  Uid uid = 0;
  Losses losses;
  std::optional<Ending> ending;
  Round rounds = 0;    // every rank has made so many calls, and some have their results
  bool first = false;  // to this host, whose calls the root does not have, and now takes
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.uid, self.losses, self.ending, self.rounds, self.first);
  }
};

struct WantRoster {
  static constexpr uint32_t kType = 39;
  JobId job = 0;
  Uid uid = 0;
  static void fields(auto& self, auto& visit) { visit(self.job, self.uid); }
};

// Are the processes of these ranks, which have not come back to their daemon, still there?
struct Inquire {
  static constexpr uint32_t kType = 41;
  JobId job = 0;
  Uid uid = 0;
  uint32_t pid_space = 0;
  RankSet ranks;
  std::vector<uint32_t> pids;
  bool wants_state = false;  // the root has none of this daemon's
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.uid, self.pid_space, self.ranks, self.pids, self.wants_state);
  }
};

// Answers Inquire, if there is anything to tell.
struct Found {
  static constexpr uint32_t kType = 26;
  JobId job = 0;
  Uid uid = 0;
  Round rounds = 0;
  Losses losses;
  std::optional<Ending> ending;
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.uid, self.rounds, self.losses, self.ending);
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

// Answers Apply.
struct Admit {
  static constexpr uint32_t kType = 43;
  JobName name;
  Seat seat;
  Bytes roster;
  static void fields(auto& self, auto& visit) { visit(self.name, self.seat, self.roster); }
};

}  // namespace rdzv::mesh
