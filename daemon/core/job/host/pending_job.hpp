// The local ranks with one name and evidence that wait for a job to start at one root. It announces
// them once the root is found, and again if the root forgets them. It ends when the last has gone.
#pragma once

#include <functional>

#include "daemon/core/job/host/waiters.hpp"
#include "daemon/core/net/routes.hpp"
#include "daemon/core/report/near_misses.hpp"

namespace rdzv {

class PendingJob : Waiters::Owner {
 public:
  struct Setup {
    mesh::JobName name;
    std::string evidence;
    HostPort root;
    bool root_is_default = false;
    std::string quota_key;
    Locator::Bypass bypass;
    uint64_t tree = 0;
    std::function<void()> emptied;  // queued news
  };

  PendingJob(const HostParts& parts, Routes& routes, NearMisses& near_misses, Setup setup);

  // The announcement is held for a moment while fewer than `expected` ranks wait, so that a host's
  // ranks usually cost the root one message.
  void add(const local::PackedJoinMesh& join, OwnedCall call, uint32_t expected);
  void leave(MemberId member, mesh::Departure departure);
  // Hands a rank's call over to its job. Null if it is not here any more.
  OwnedCall release(const mesh::Seat& seat);

  void on_refuse(const mesh::Refuse& refusal);
  void on_report(const mesh::Report& report) { waiters_.on_report(report); }
  void on_root_lost();
  void turn_all_away(const Error& error);

  bool empty() const { return claims_.empty(); }
  // With the evidence, as the root needs it.
  mesh::JobName full_name() const { return {waiters_.name().uid, waiters_.name().job, evidence_}; }
  // Whether a root's message with that name can be meant for these ranks.
  bool is_meant(const mesh::JobName& name) const;
  // Encoded, or empty if no rank has given one.
  const Bytes& placement() const { return placement_; }
  uint64_t tree() const { return tree_; }
  mesh::DaemonId root() const override { return root_; }
  RootLabel root_label() const override;
  JobStatus status() const { return describe(JobState::kWaiting); }

 private:
  enum class ClaimState : uint8_t { kNew, kAnnounced };
  struct Claim {
    mesh::Seat seat;
    uint32_t size = 0;
    CommandCount command;
    std::optional<LaunchAge> age;  // when it was added
    Time added;
    ClaimState state = ClaimState::kNew;
  };

  std::string root_problem() const override;
  void prepare(mesh::Ask& ask) override;
  void annotate(mesh::Diagnosis& why) const override;
  void on_timed_out(const Member& member, const mesh::Diagnosis& why) override;

  void announce();
  void leave_root();
  void withdraw(const Claim& claim, mesh::Departure departure);
  void turn_away(MemberId member, const Error& error);
  void remove(MemberId member);
  RankSet ranks() const;
  JobStatus describe(JobState state) const;
  std::optional<Sighting> sighting() const;

  const HostParts parts_;
  Routes& routes_;
  NearMisses& near_misses_;
  const std::string evidence_;
  const bool root_is_default_;
  const uint64_t tree_;
  std::function<void()> emptied_;
  Waiters waiters_;
  Holding holding_;
  Charge charge_;
  NearMisses::Entry listed_;
  std::shared_ptr<Route> route_;
  mesh::DaemonId root_ = 0;
  Peers::Pin pin_;
  std::map<MemberId, Claim> claims_;
  std::map<Ticket, MemberId> by_ticket_;
  std::vector<MemberId> unannounced_;
  Bytes placement_;
  Task announce_;
  Route::Watch watch_;
};

}  // namespace rdzv
