// What a root knows of each rank of a job: whether it is connected to its daemon, how far it has
// got, what it calls, and whether it is lost. It holds the job's one count of rounds.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "daemon/core/job/root/tally.hpp"
#include "proto/roster.hpp"

namespace rdzv {

class Seats {
 public:
  enum class Fate : uint8_t { kMember, kGone, kHostLost };
  struct Seat {
    mesh::HostIndex host = 0;
    Fate fate = Fate::kMember;
    bool present = false;  // otherwise it has not been seen since its daemon or the root restarted
    bool refused = false;  // a successor, for want of a quorum
    bool owes_call = false;  // its host says that it is calling, but not yet what
    bool timed_out = false;
    bool abstains = false;
    mesh::Activity activity = mesh::Activity::kIdle;
    mesh::Round rounds = 0;
    mesh::JobId committed = 0;
    std::unique_ptr<mesh::Arrival> call;  // for the open round, or for a successor
    Time evicts_at = Time::max();         // when that call stops waiting for the others
  };

  // With `calling`, every rank is present and in its first call.
  Seats(Roster roster, bool calling);

  // Replaces what was known of that host's ranks. Those that are still in a call keep it.
  void set(mesh::HostIndex host, const std::vector<mesh::RankState>& ranks);
  // Replaces the rank's call, which is for a successor or for the open round.
  void arrive(const mesh::Arrival& call, mesh::Round rounds, Time now);
  void refuse(Rank rank);
  void drop_round_calls();
  void open(mesh::Round round);
  // Gives the ones that are new.
  Losses add(const Losses& losses);
  // These have gone without committing. Tells whether any is new.
  bool abstain(const RankSet& ranks);
  // Takes back the verdict on a host.
  void readmit(mesh::HostIndex host);

  const Roster& roster() const { return roster_; }
  uint32_t size() const { return roster_.size; }
  const std::vector<Seat>& seats() const { return seats_; }
  const Losses& losses() const { return losses_; }
  const RankSet& abstained() const { return abstained_; }
  // The ranks that could commit to a successor, or have.
  RankSet electors() const;
  // Whether these are more than half of the electors, or exactly half with the lowest. Roots may
  // know of different abstentions, but no rank that abstains is in any quorum, so two always meet.
  bool is_quorum(const std::function<bool(const Seat&)>& counts) const;
  const std::string& host_name(Rank rank) const {
    return roster_.hosts[seats_[rank].host].daemon.name;
  }
  // The one that ranks arrive for. Every earlier one has given a result to some rank.
  mesh::Round round() const { return round_; }
  const Tally& tally() const { return tally_; }
  uint32_t callers() const { return callers_; }
  bool wants_successor() const { return callers_ > tally_.arrived().count(); }
  // Of that host's ranks, those that are neither present nor lost, with their pids.
  mesh::Inquire unseen(mesh::HostIndex host) const;
  // "ranks 1-2 (node1, node2)"
  std::string name(const RankSet& ranks) const;
  uint64_t footprint() const;

 private:
  void drop_call(Seat& seat);

  const Roster roster_;
  const uint64_t roster_bytes_;
  std::vector<Seat> seats_;
  Losses losses_;
  RankSet abstained_;
  mesh::Round round_ = 0;
  Tally tally_;
  uint32_t callers_ = 0;
  uint64_t step_bytes_ = 0;
};

}  // namespace rdzv
