// The root's side of a job's rounds. It tells each host its partners, counts the arrivals of each
// later round, says go when all have come, and tells those who ask who is missing.
#pragma once

#include "daemon/core/group/group.hpp"
#include "daemon/core/group/tally.hpp"
#include "daemon/core/report/findings.hpp"

namespace rdzv {

class Coordinator {
 public:
  Coordinator(const RootParts& parts, std::shared_ptr<const View> view);

  // Begins round 0, whose arrivals these are.
  void start(const Tally& first);

  void handle(mesh::HostIndex from, const mesh::Arrive& message);
  void handle(mesh::HostIndex from, const mesh::Depart& message);
  void handle(mesh::HostIndex from, const mesh::Abort& message);
  void handle(mesh::HostIndex from, const mesh::Done& message);
  void handle(mesh::HostIndex from, const mesh::Ask& message);
  void handle(mesh::HostIndex from, const mesh::Unreadable& message);
  void lose(mesh::HostIndex host, const PeerLoss& loss);
  // Lets the round under way finish, and no other.
  void stop() { group_.stop(open_); }
  void cancel(const Error& why) { group_.fail(open_ - 1, why); }

  const Group& group() const { return group_; }
  JobStatus status();

 private:
  const View& view() const { return group_.view(); }
  Uid uid() const { return view().name.uid; }
  uint32_t relay_for(const Tally& tally) const;
  void go();
  void give_verdict();
  void answer();
  const mesh::Diagnosis& diagnose(mesh::Round round);
  mesh::Diagnosis make_diagnosis(bool open) const;
  void recharge();

  const RootParts parts_;
  Group group_;
  Charge charge_;
  std::optional<mesh::HostIndex> relay_;  // this host, if the job is of a size to be relayed

  mesh::Round open_ = 1;  // the round that ranks arrive for
  Tally tally_;
  std::string step_;
  Time changed_at_;
  std::map<mesh::HostIndex, std::string> troubles_;  // with the data of the round before
  std::map<mesh::HostIndex, mesh::Ask> questions_;
  CachedDiagnosis open_diagnosis_;
  CachedDiagnosis closed_diagnosis_;
  Task judge_;
  Task answer_;
};

}  // namespace rdzv
