// Who is in a job and where, in the form that each of its ranks keeps. It is all that daemons need
// to take the job up again after they have restarted. It never changes: a successor or a split
// gets another.
#pragma once

#include <optional>

#include "proto/mesh_values.hpp"

namespace rdzv {

struct Roster {
  static constexpr size_t kMostFormerRoots = 16;

  struct Host {
    mesh::Daemon daemon;     // as it was when the roster was made
    uint32_t pid_space = 0;  // the daemon's PID namespace
    RankSet ranks;
    std::vector<uint32_t> pids;  // of the ranks, in their order; 0 if it is not known

    static void fields(auto& self, auto& visit) {
      visit(self.daemon, self.pid_space, self.ranks, self.pids);
    }
  };
  // How it follows from an earlier job.
  struct Descent {
    mesh::JobId parent = 0;
    mesh::Round rounds = 0;  // of the parent, that all the survivors had completed
    RankSet survivors;       // by their ranks in the parent
    std::vector<mesh::Seat> newcomers;

    // The rank that a survivor of the parent has here.
    std::optional<Rank> rank_of(Rank earlier) const;
    static void fields(auto& self, auto& visit) {
      visit(self.parent, self.rounds, self.survivors, self.newcomers);
    }
  };

  // Whether each rank is on exactly one host.
  bool is_sound() const;
  size_t footprint() const;
  // The index of each rank's host.
  std::vector<mesh::HostIndex> placement() const;
  mesh::HostIndex host_of(Rank rank) const;
  std::vector<uint32_t> pids() const;  // by rank
  // The same hosts and root, with these ranks numbered in this order, and no others.
  Roster select(const std::vector<Rank>& ranks) const;

  mesh::JobId id = 0;
  std::string job;
  uint32_t size = 0;
  mesh::Daemon root;
  std::optional<Descent> descent;
  std::vector<Host> hosts;
  // Of the jobs that it follows from, oldest first. A newcomer may name any of them.
  std::vector<mesh::Daemon> former_roots;

  static void fields(auto& self, auto& visit) {
    visit(self.id, self.job, self.size, self.root, self.descent, self.hosts, self.former_roots);
  }
};

// A roster is only passed on far more often than it is read, so it travels encoded.
Bytes encode_roster(const Roster& roster);
// The same from a roster with no hosts, and `count` hosts that are encoded already.
Bytes encode_roster(const Roster& head, size_t count, const Rope& hosts);
// Throws ParseError, also if it is not sound.
Roster decode_roster(const Bytes& bytes);
// Its hosts by name, and where each rank is. Throws ParseError.
Placement placement_in(const Bytes& roster);

}  // namespace rdzv
