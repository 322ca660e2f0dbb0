// Who is in a job, as its root knows it. A view is made when the job starts, and never changes.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "proto/mesh.hpp"
#include "proto/roster.hpp"

namespace rdzv {

struct View {
  struct Host {
    mesh::Daemon daemon;
    RankSet ranks;
    uint32_t pid_space = 0;
  };
  struct Seat {
    mesh::HostIndex host = 0;
    uint32_t pid = 0;
    Ticket ticket = 0;
    uint64_t elapsed_ms = 0;  // as in its claim
  };

  uint32_t size() const { return static_cast<uint32_t>(seats.size()); }
  const std::string& host_name(Rank rank) const { return hosts[seats[rank].host].daemon.name; }
  // The job's own number for a round of this session, counted from 1.
  mesh::Round call_number(mesh::Round round) const { return resumed_from.value_or(0) + round + 1; }
  // What the job goes by, whichever session this is.
  mesh::JobId job() const { return roster != 0 ? roster : id; }
  Roster::Host listing(mesh::HostIndex which) const {
    const Host& host = hosts[which];
    Roster::Host listed{host.daemon, host.pid_space, host.ranks};
    for (const Rank rank : host.ranks.list()) listed.pids.push_back(seats[rank].pid);
    return listed;
  }
  uint64_t footprint() const {
    uint64_t bytes = sizeof(View) + name.job.size() + seats.capacity() * sizeof(Seat);
    for (const Host& host : hosts) {
      bytes += 3 * sizeof host + host.daemon.name.size() +
               host.daemon.addresses.size() * sizeof(Address) +
               2 * host.ranks.ranges().size() * sizeof(RankSet::Range);
    }
    return bytes;
  }

  mesh::JobName name;
  mesh::JobId id = 0;
  std::vector<Host> hosts;  // ordered by their lowest rank
  std::vector<Seat> seats;  // by rank
  std::map<mesh::DaemonId, mesh::HostIndex> index;
  mesh::JobId roster = 0;  // if the job is a lasting one, of which this is a session
  std::optional<mesh::Round> resumed_from;
};

// Most calls of a job of that size are over this long after a small job's would be. Until then,
// nobody spends work on why they wait.
inline Duration usual_wait(uint32_t size) { return std::min<Duration>(size * 250us, 2s); }

// How long the word of a loss waits, so that ranks which die together are named together.
constexpr Duration kLossesTogether = 50ms;

// A roster is copied to every rank, so it has only each host's likeliest addresses.
inline mesh::Daemon for_roster(mesh::Daemon daemon) {
  if (daemon.addresses.size() > 2) daemon.addresses.resize(2);
  return daemon;
}

// What a job counts as against max-user-jobs, so that its root and its host count it once. Jobs
// that have started may share a name.
inline std::string quota_key(const mesh::JobName& pending) { return "name " + pending.job; }
inline std::string quota_key(mesh::JobId started) { return "id " + std::to_string(started); }

}  // namespace rdzv
