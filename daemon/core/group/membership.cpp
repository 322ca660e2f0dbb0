#include "daemon/core/group/membership.hpp"

#include <fmt/core.h>

#include <set>

#include "daemon/core/group/view.hpp"

namespace rdzv {

Membership::Membership(const HostParts& parts, mesh::DaemonId root, RootLabel root_label,
                       const mesh::Start& start, const std::vector<OwnedCall>& calls)
    : peers_(parts.peers),
      uid_(start.name.uid),
      id_(start.job),
      job_(start.lasting ? start.lasting->roster : id_),
      size_(start.size),
      index_(start.index),
      root_(root),
      root_label_(std::move(root_label)),
      charge_(parts.ledger, uid_, root_label_.name.size() + 128 * start.seats.size()),
      pin_(parts.peers.pin(root)) {
  if (start.root_host != 0) root_index_ = start.root_host - 1;
  for (const mesh::Seat& seat : start.seats) ranks_.push_back(seat.rank);
  for (const OwnedCall& call : calls) members_[call->member().id] = call->member().rank;
  if (!calls.empty()) holding_.emplace(parts.ledger, uid_, Ledger::Resource::kJob, quota_key(job_));
}

std::optional<Rank> Membership::absent_from_start() const {
  if (members_.size() == ranks_.size()) return std::nullopt;
  std::set<Rank> absent(ranks_.begin(), ranks_.end());
  for (const auto& [member, rank] : members_) absent.erase(rank);
  return absent.empty() ? ranks_.front() : *absent.begin();
}

void Membership::remove(MemberId member) {
  members_.erase(member);
  if (members_.empty()) holding_.reset();
}

void Membership::depart(mesh::Round round, Rank rank, mesh::Departure departure,
                        std::string trouble, const Pace& pace) {
  state_ = State::kWithdrawn;
  peers_.send(root_, uid_, mesh::Depart{id_, round, rank, departure, std::move(trouble)}, pace);
}

void Membership::abort(mesh::Round round, mesh::HostIndex culprit, const Error& error) {
  if (culprit == index_ && state_ == State::kActive) state_ = State::kWithdrawn;
  peers_.send(root_, uid_, mesh::Abort{id_, round, culprit, error});
}

void Membership::finish() {
  state_ = State::kDone;
  peers_.send(root_, uid_, mesh::Done{id_}, Pace::leisurely());
  pin_.reset();
}

bool Membership::take_end(const mesh::End& end) {
  if (is_over(end.round)) return false;
  charge_.add(footprint(end.error));
  end_ = end;
  return true;
}

Error Membership::lose_root(const PeerLoss& loss, const Placement* placement) {
  pin_.reset();
  if (loss.kind == PeerLoss::Kind::kGaveUp) {
    const RankSet own(ranks_);
    return {RDZV_PEER_FAILED,
            fmt::format("this host was cut off from its root, which ended the job for the loss of "
                        "{}: {}",
                        own.text(), loss.reason),
            own};
  }
  RankSet lost;
  for (Rank rank = 0; placement != nullptr && rank < size_; rank++) {
    if (placement->host_of[rank] == root_index_) lost.append(rank);
  }
  return {RDZV_PEER_FAILED,
          fmt::format("its root was lost{}: {}", lost.empty() ? "" : ", with " + lost.text(),
                      loss.reason),
          lost};
}

}  // namespace rdzv
