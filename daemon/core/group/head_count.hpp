// What a root knows of each rank of a lasting job: whether it is connected to its daemon, how far
// it has got, what it calls, and whether it is lost.
#pragma once

#include "proto/mesh_census.hpp"
#include "proto/roster.hpp"

namespace rdzv {

class HeadCount {
 public:
  enum class Fate : uint8_t { kMember, kGone, kHostLost };
  struct Seat {
    mesh::HostIndex host = 0;
    Fate fate = Fate::kMember;
    bool present = false;  // otherwise it has not been seen since its daemon or the root restarted
    mesh::Round rounds = 0;
    mesh::JobId committed = 0;
    std::unique_ptr<mesh::Arrival> call;
  };

  HeadCount(Roster roster, bool present);

  // Replaces what was known of that host's ranks. Their calls count only `with_calls`.
  void set(mesh::HostIndex host, const std::vector<mesh::Attendee>& members, bool with_calls);
  void drop_call(Rank rank);
  // Gives the ones that are new.
  Losses add(const Losses& losses);
  // Takes back the verdict on a host that has come back.
  void readmit(mesh::HostIndex host);

  const Roster& roster() const { return roster_; }
  uint32_t size() const { return roster_.size; }
  const std::vector<Seat>& seats() const { return seats_; }
  const Losses& losses() const { return losses_; }
  const std::string& host_name(Rank rank) const {
    return roster_.hosts[seats_[rank].host].daemon.name;
  }
  // The most rounds that any rank has completed.
  mesh::Round rounds() const { return rounds_; }
  uint32_t callers() const { return callers_; }
  // Of that host's ranks, those that are neither present nor lost, with their pids.
  mesh::Inquire unseen(mesh::HostIndex host) const;
  // "ranks 1-2 (node1, node2)"
  std::string name(const RankSet& ranks) const;
  uint64_t footprint() const;

 private:
  const Roster roster_;
  const uint64_t roster_bytes_;
  std::vector<Seat> seats_;
  Losses losses_;
  mesh::Round rounds_ = 0;
  uint32_t callers_ = 0;
  uint64_t step_bytes_ = 0;
};

}  // namespace rdzv
