// One host's part in a job that has started: which of its ranks are still there, what it has told
// the root of them, and what the root has decided. It knows nothing of what the rounds carry.
#pragma once

#include <optional>

#include "daemon/core/group/waiters.hpp"

namespace rdzv {

class Membership {
 public:
  enum class State : uint8_t {
    kActive,
    kWithdrawn,  // the root has been told that this host cannot do the current round
    kDone,       // and that it has nothing left to do for the job
  };

  Membership(const HostParts& parts, mesh::DaemonId root, RootLabel root_label,
             const mesh::Start& start, const std::vector<OwnedCall>& calls);

  mesh::JobId id() const { return id_; }
  // What the job goes by, whichever session this is.
  mesh::JobId job() const { return job_; }
  uint32_t size() const { return size_; }
  mesh::DaemonId root() const { return root_; }
  const RootLabel& root_label() const { return root_label_; }
  // This host's, whether they are still there or not.
  const std::vector<Rank>& ranks() const { return ranks_; }
  const std::map<MemberId, Rank>& members() const { return members_; }
  // A rank that had gone before the job started, if there is one.
  std::optional<Rank> absent_from_start() const;
  State state() const { return state_; }
  // Set once the root has said from which round the job is over.
  const std::optional<mesh::End>& end() const { return end_; }
  bool is_over(mesh::Round round) const { return end_ && end_->round <= round; }

  void remove(MemberId member);
  // These tell the root. `round` is the first that the rank did not complete.
  void depart(mesh::Round round, Rank rank, mesh::Departure departure, std::string trouble,
              const Pace& pace);
  void abort(mesh::Round round, mesh::HostIndex culprit, const Error& error);
  void finish();

  // Whether that ends the job sooner than was known.
  bool take_end(const mesh::End& end);
  // Lets go of a root that is lost, and gives the error for that. `placement` is null in round 0.
  Error lose_root(const PeerLoss& loss, const Placement* placement);

 private:
  Peers& peers_;
  const Uid uid_;
  const mesh::JobId id_;
  const mesh::JobId job_;
  const uint32_t size_;
  const mesh::HostIndex index_;
  const mesh::DaemonId root_;
  const RootLabel root_label_;
  std::optional<mesh::HostIndex> root_index_;  // if the root has ranks
  std::vector<Rank> ranks_;
  std::map<MemberId, Rank> members_;
  std::optional<Holding> holding_;
  Charge charge_;
  Peers::Pin pin_;
  State state_ = State::kActive;
  std::optional<mesh::End> end_;
};

}  // namespace rdzv
