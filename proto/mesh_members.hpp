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
  kGone = 2,
  kAway = 3,  // known only from the journal, and so are its rounds
};

// A rank that its daemon knows of.
struct RankState {
  Rank rank = 0;
  Round rounds = 0;  // that it has completed
  Activity activity = Activity::kIdle;
  JobId committed = 0;     // the successor that it has agreed to, if any
  bool timed_out = false;  // in its latest call
  static void fields(auto& self, auto& visit) {
    visit(self.rank, self.rounds, self.activity, self.committed, self.timed_out);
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
  Losses losses;      // with no host_lost, which each root finds for itself
  RankSet abstained;  // known to have gone without committing to any successor
  std::optional<Ending> ending;
  std::vector<Bytes> commitments;  // the rosters of successors that this root may not know
  Bytes roster;                    // if the root wants it
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.uid, self.secret, self.host, self.rounds, self.stays, self.moving,
          self.watching, self.skipped, self.ranks, self.losses, self.abstained, self.ending,
          self.commitments, self.roster);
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
  RankSet abstained;
  std::string eviction;  // why the latest ranks were evicted
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.uid, self.losses, self.ending, self.rounds, self.first, self.abstained,
          self.eviction);
  }
};

struct WantRoster {
  static constexpr uint32_t kType = 39;
  JobId job = 0;
  Uid uid = 0;
  static void fields(auto& self, auto& visit) { visit(self.job, self.uid); }
};

// Are the processes of these ranks, which are not connected to their daemon, still there?
struct Inquire {
  static constexpr uint32_t kType = 41;
  JobId job = 0;
  Uid uid = 0;
  uint32_t pid_space = 0;
  RankSet ranks;
  std::vector<uint32_t> pids;
  bool wants_state = false;  // the root has none of this daemon's
  uint32_t boot = 0;         // of the host, when they were
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.uid, self.pid_space, self.ranks, self.pids, self.wants_state, self.boot);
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
  RankSet abstained;
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.uid, self.rounds, self.losses, self.ending, self.abstained);
  }
};

// Answers the ranks that ask for a successor: a roster to commit to, the one that enough ranks have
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

// A new process offers to take a lost rank, or with a size of 0 any new one.
struct Apply {
  static constexpr uint32_t kType = 27;
  JobName name;
  Seat seat;
  uint32_t size = 0;
  uint32_t pid = 0;
  uint32_t pid_space = 0;
  uint64_t waited_ms = 0;
  bool redirected = false;
  static void fields(auto& self, auto& visit) {
    visit(self.name, self.seat, self.size, self.pid, self.pid_space, self.waited_ms,
          self.redirected);
  }
};

struct Retract {
  static constexpr uint32_t kType = 28;
  JobName name;
  Ticket ticket = 0;
  static void fields(auto& self, auto& visit) { visit(self.name, self.ticket); }
};

// Tells a former root of a job that the sender is its root now, or no longer is.
struct Moved {
  static constexpr uint32_t kType = 29;
  JobName name;
  JobId job = 0;
  bool live = false;
  static void fields(auto& self, auto& visit) { visit(self.name, self.job, self.live); }
};

// Answers Apply: the newcomer should apply there, or with no daemon at the root that it named.
struct Redirect {
  static constexpr uint32_t kType = 44;
  JobName name;
  Ticket ticket = 0;
  std::optional<Daemon> to;
  static void fields(auto& self, auto& visit) { visit(self.name, self.ticket, self.to); }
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
