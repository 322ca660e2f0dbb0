// How a root gives a job its successor. Once every member that is not lost has called shrink or
// replace, it proposes a roster. Each rank commits to the first proposal that it sees, and to no
// other, and the successor stands once over half of the old members have committed to it. So there
// is at most one, however many roots propose. A root that finds commitments proposes those again.
#pragma once

#include <map>
#include <set>

#include "daemon/core/job/root/host_watch.hpp"
#include "daemon/core/report/findings.hpp"

namespace rdzv {

// A process's offer to take a lost rank.
struct Offer {
  mesh::DaemonId daemon = 0;
  mesh::Apply application;
};

class Succession {
 public:
  // The offer that may have that rank, or null.
  using Offers = std::function<const Offer*(Rank)>;

  Succession(const RootParts& parts, Uid uid, Seats& seats, const HostWatch& hosts, Offers offers);

  // Takes note of a roster that some rank has committed to.
  void consider(const Bytes& roster);
  // That successor is known to be running.
  void confirm(const Roster& roster);
  // The host knows nothing of this root's proposals.
  void forget(mesh::HostIndex host) { told_.erase(host); }
  // Takes note of whether it is a shrink or a replace. False if no rank calls either.
  bool note_kind();
  void advance();

  bool has_proposed() const { return proposal_ != nullptr; }
  bool decided() const { return decided_; }
  // For a rank that keeps the others waiting, what it has not done.
  std::string lack(Rank rank) const;

 private:
  using Seat = Seats::Seat;

  bool is_majority(uint64_t ranks) const { return 2 * ranks > seats_.size(); }
  uint32_t members() const;
  uint32_t votes_for(mesh::JobId successor) const;
  const mesh::Successor* favourite() const;
  void keep(const Roster& roster);
  void choose(const mesh::Successor& successor);
  void propose();
  bool add_newcomers(Roster& roster) const;
  mesh::Daemon listing_of(mesh::DaemonId daemon) const;
  void tell();
  void refuse();

  const RootParts parts_;
  const Uid uid_;
  Seats& seats_;
  const HostWatch& hosts_;
  Offers offers_;
  Charge charge_;
  std::map<mesh::JobId, mesh::Successor> known_;
  const mesh::Successor* proposal_ = nullptr;
  bool decided_ = false;
  Operation kind_ = Operation::kShrink;  // of the lowest rank that calls
  std::set<mesh::HostIndex> told_;
};

}  // namespace rdzv
