// How a root gives a job its successor. Once every member that is not lost has called shrink,
// replace or grow, it proposes a roster. Each rank commits to the first proposal that it sees, and
// to no other, and the successor stands once a quorum has committed to it (see Seats::is_quorum).
// So there is at most one, however many roots propose. A root that finds commitments proposes those
// again.
#pragma once

#include <map>
#include <set>

#include "daemon/core/job/root/host_watch.hpp"
#include "daemon/core/job/root/offers.hpp"

namespace rdzv {

class Succession {
 public:
  // The name must outlive it.
  Succession(const RootParts& parts, const mesh::JobName& name, Seats& seats,
             const HostWatch& hosts, Offers& offers);

  // Takes note of a roster that some rank has committed to.
  void consider(const Bytes& roster);
  // That successor is known to be running.
  void confirm(const Roster& roster);
  // The host knows nothing of this root's proposals.
  void forget(mesh::HostIndex host) { told_.erase(host); }
  // Takes note of whether it is a shrink or a replace. False if no rank calls for a successor.
  bool note_kind();
  void advance();
  // Every rank has called grow, and these are to follow them.
  void propose_growth(const std::vector<const Offer*>& newcomers);
  // Sends the proposal, if there is one, to the hosts that lack it.
  void tell();
  // Those that still wait, if the successor stands.
  void admit_newcomers();

  bool has_proposed() const { return proposal_ != nullptr; }
  bool decided() const { return decided_; }
  // For a rank that keeps the others waiting, what it has not done.
  std::string lack(Rank rank) const;

 private:
  using Seat = Seats::Seat;
  struct Candidate {
    mesh::Successor message;
    std::vector<std::pair<mesh::Seat, mesh::DaemonId>> newcomers;
    bool grows = false;
  };
  // A rank of a roster that is being made.
  struct Entrant {
    mesh::DaemonId daemon = 0;
    uint32_t pid = 0;
    uint32_t pid_space = 0;
  };

  bool members_suffice() const;
  bool awaits_eviction() const;
  const Candidate* favourite() const;
  void keep(const Roster& roster);
  void choose(const Candidate& candidate);
  void decide(const Candidate& candidate);
  void readmit_hosts();
  void propose();
  void look_for_replacements();
  // `newcomers` are by the rank that each gets. With none, the members are numbered anew.
  void propose_with(const std::map<Rank, const Offer*>& newcomers);
  void seat(const std::vector<Entrant>& entrants, Roster& next) const;
  void choose_root(Roster& next) const;
  void refuse();

  const RootParts parts_;
  const mesh::JobName& name_;
  Seats& seats_;
  const HostWatch& hosts_;
  Offers& offers_;
  Charge charge_;
  std::map<mesh::JobId, Candidate> known_;
  const Candidate* proposal_ = nullptr;
  bool decided_ = false;
  Operation kind_ = Operation::kShrink;  // of the lowest rank that calls
  RankSet offered_;                      // the lost ranks that have a replacement
  std::set<mesh::HostIndex> told_;
};

}  // namespace rdzv
