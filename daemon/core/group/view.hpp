// Who is in a job, as its root knows it. A view is made when the job starts, and never changes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "proto/mesh.hpp"

namespace rdzv {

struct View {
  struct Host {
    mesh::Daemon daemon;
    RankSet ranks;
  };
  struct Seat {
    mesh::HostIndex host = 0;
    uint32_t pid = 0;
    Ticket ticket = 0;
    uint64_t elapsed_ms = 0;  // as in its claim
  };

  uint32_t size() const { return static_cast<uint32_t>(seats.size()); }
  const std::string& host_name(Rank rank) const { return hosts[seats[rank].host].daemon.name; }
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
};

// What a job counts as against max-user-jobs, so that its root and its host count it once. Jobs
// that have started may share a name.
inline std::string quota_key(const mesh::JobName& pending) { return "name " + pending.job; }
inline std::string quota_key(mesh::JobId started) { return "id " + std::to_string(started); }

}  // namespace rdzv
