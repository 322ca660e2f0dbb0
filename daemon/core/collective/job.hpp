// One host's side of a job's rounds. In each it tells the root of its ranks' calls, and hands the
// result on. That comes from the root, or from a transfer that runs when the root says go.
//
// Only the root decides that a job is over, and from which round; this host reports what it sees.
// It is done once it has played its part in every earlier round, and ends when its ranks have gone.
//
// For a lasting job it is one session. If a daemon or a link ends that, it hands its ranks and
// their calls to the job's Attendance.
#pragma once

#include <functional>

#include "daemon/core/collective/transfer.hpp"
#include "daemon/core/group/attendance.hpp"
#include "daemon/core/group/membership.hpp"
#include "daemon/core/group/pending_jobs.hpp"

namespace rdzv {

class Job : Waiters::Owner {
 public:
  // `ended` is queued news.
  Job(const HostParts& parts, mesh::DaemonId root, const mesh::Start& start,
      PendingJobs::Handover handover, std::weak_ptr<Attendance> attendance,
      std::unique_ptr<Inbox> inbox, std::function<void()> ended);

  // Runs round 0.
  void start(const mesh::Start& start);
  void call(OwnedCall call);
  void leave(MemberId member, mesh::Departure departure);
  // Fails the next round for everyone, since a rank here will not make it.
  void give_up(const Error& why);

  void on_go(const mesh::Go& go);
  void on_result(const mesh::Result& result);
  void on_data(const mesh::Data& data);
  void on_end(const mesh::End& end);
  void on_report(const mesh::Report& report) { waiters_.on_report(report); }
  void on_delivered(mesh::DaemonId to);
  void on_lost(const PeerLoss& loss);
  // Finishes the transfer under way, and no more.
  void stop();

  const Membership& membership() const { return membership_; }
  Uid uid() const { return waiters_.name().uid; }
  JobStatus status() const;

 private:
  mesh::DaemonId root() const override { return membership_.root(); }
  RootLabel root_label() const override { return membership_.root_label(); }
  std::string root_problem() const override { return parts_.peers.problem(root()); }
  void prepare(mesh::Ask& ask) override;
  void on_timed_out(const Member& member, const mesh::Diagnosis& why) override;

  // In job_rounds.cpp.
  void report_arrivals();
  void report_trouble();
  std::string trouble() const;
  Routine run_round();
  Routine send_first_payloads();
  Routine hand_out_roster();
  local::Members take_roster(const Rope& listings);
  const std::shared_ptr<const Placement>& placement();
  void add_partners(const std::vector<mesh::Partner>& partners);
  Rope listing() const;
  void work();
  void send(mesh::HostIndex to, mesh::Data data);
  void complete_transfer();
  std::vector<OwnedCall> end_round();
  Outcomes::Copy copy_for_history(Operation operation);
  void carry_on();

  // In job.cpp: how it ends.
  void drop_transfer();
  void cancel_data();
  void depart(Rank rank, mesh::Departure departure);
  void abort(const Error& error);
  void conclude();
  void settle();
  // Whether this is the round that fixes the job's members.
  bool is_first() const { return round_ == 0 && !(lasting_ && lasting_->resumed_from); }
  // Whether the data of a round that has begun is on its way.
  bool is_moving() const { return transfer_ || (round_ == 0 && gathers_first_ && is_active()); }
  bool is_over() const { return membership_.is_over(round_); }
  bool is_active() const { return membership_.state() == Membership::State::kActive && !is_over(); }

  const HostParts parts_;
  std::function<void()> ended_;
  Membership membership_;
  const std::optional<mesh::Lasting> lasting_;
  const bool gathers_;
  const bool gathers_first_;
  const uint64_t tree_;
  std::weak_ptr<Attendance> attendance_;  // until it has been told how this ended
  Waiters waiters_;
  const Schedule schedule_;
  Charge charge_;
  std::map<mesh::HostIndex, mesh::Daemon> partners_;
  std::unique_ptr<Inbox> inbox_;
  std::shared_ptr<const Placement> placement_;
  Bytes roster_;  // if the root gathered round 0. The placement is read from it when needed

  mesh::Round round_ = 0;  // so also the number completed here
  std::vector<mesh::Arrival> unreported_;
  mesh::Round sent_round_ = 0;
  std::map<mesh::DaemonId, mesh::HostIndex> undelivered_;  // of sent_round_
  std::optional<uint64_t> committed_in_turn_;
  bool stopping_ = false;

  Task arrivals_;
  Task trouble_;
  Task work_;
  std::unique_ptr<Transfer> transfer_;
  Routine routine_;  // of the transfer, or of round 0's commitment
};

}  // namespace rdzv
