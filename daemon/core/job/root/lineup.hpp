// The claims that a job started with. It never changes.
#pragma once

#include <string>
#include <vector>

#include "proto/mesh.hpp"
#include "proto/roster.hpp"

namespace rdzv {

// A roster is copied to every rank, so it has only each host's likeliest addresses.
inline mesh::Daemon for_roster(mesh::Daemon daemon) {
  if (daemon.addresses.size() > 2) daemon.addresses.resize(2);
  return daemon;
}

struct Lineup {
  struct Seat {
    mesh::HostIndex host = 0;
    uint32_t pid = 0;
    Ticket ticket = 0;
    uint64_t elapsed_ms = 0;  // as in its claim
  };

  uint32_t size() const { return static_cast<uint32_t>(seats.size()); }
  const std::string& host_name(Rank rank) const {
    return roster.hosts[seats[rank].host].daemon.name;
  }
  uint64_t footprint() const {
    return sizeof(Lineup) + name.job.size() + roster.footprint() + seats.capacity() * sizeof(Seat);
  }

  mesh::JobName name;
  Roster roster;            // whose hosts are ordered by their lowest rank
  std::vector<Seat> seats;  // by rank
};

}  // namespace rdzv
