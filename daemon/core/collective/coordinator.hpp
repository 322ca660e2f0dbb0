// The root's side of a job's rounds. It counts the arrivals of each, and tells those who ask who is
// missing. When all have come it sends the result, if the payloads were small enough to come with
// them. Otherwise it says go, and the hosts send the data to their partners.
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
  void lose(mesh::HostIndex host, const PeerLoss& loss);
  // Lets the round under way finish, and no other.
  void stop() { group_.stop(latest() + 1); }
  void cancel(const Error& why) { group_.fail(latest(), why); }

  const Group& group() const { return group_; }
  JobStatus status();

 private:
  const View& view() const { return group_.view(); }
  Uid uid() const { return view().name.uid; }
  // The latest round that has begun.
  mesh::Round latest() const { return std::max(open_, 1U) - 1; }
  mesh::FirstRound plan_first(const Tally& first) const;
  std::vector<mesh::Partner> partners_of(mesh::HostIndex host) const;
  uint32_t relay_for(const Tally& tally) const;
  bool is_worth_gathering(mesh::Round round, const Tally& tally) const;
  bool all_answer() const;
  void close_round();
  void go();
  void give_verdict();
  void answer();
  CachedDiagnosis& diagnose(mesh::Round round);
  mesh::Diagnosis make_diagnosis(bool open) const;
  void recharge();

  const RootParts parts_;
  Group group_;
  Charge charge_;
  const uint32_t radix_;
  std::optional<mesh::HostIndex> relay_;  // this host, if the job is of a size to be relayed
  bool gathers_ = false;
  bool told_partners_ = false;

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
