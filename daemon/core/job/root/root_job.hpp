// A job that has started, at its root. It is made from the claims that formed the job, or from a
// rank's roster and what the hosts report: after a restart, at a stand-in, and for a subgroup or a
// successor. It ends a minute after its last host has gone, or at once if every rank has.
//
// It collects each round's calls, and sends the result or has the hosts move the payloads. It alone
// decides that the job is over, and from which round, so that all ranks are told the same cause.
// An outage ends nothing: it drops that host's calls and the attempt under way, and hosts arrive
// again. Only a round that cannot be made again fails the job.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "daemon/core/job/root/former_roots.hpp"
#include "daemon/core/job/root/job_log.hpp"
#include "daemon/core/job/root/stragglers.hpp"
#include "daemon/core/job/root/succession.hpp"
#include "daemon/core/report/findings.hpp"

namespace rdzv {

class RootJob {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    // Queued news.
    virtual void on_expired(Uid uid, mesh::JobId job) = 0;
  };

  // With `is_new`, start() must follow.
  RootJob(const RootParts& parts, Owner& owner, Offers& offers, Uid uid, Roster roster,
          bool is_new);
  void start(std::shared_ptr<const Lineup> lineup);

  void handle(mesh::DaemonId from, const mesh::HostState& message);
  void handle(mesh::DaemonId from, const mesh::Found& message);
  void handle(mesh::DaemonId from, const mesh::Arrive& message);
  void handle(mesh::DaemonId from, const mesh::Undelivered& message);
  void handle(mesh::DaemonId from, const mesh::Ask& message);
  void cancel(const Error& why);
  // `why` completes "they were evicted".
  void evict(const RankSet& ranks, const std::string& why);
  void on_lost(const PeerLoss& loss);
  // Admits the newcomers that its roster or its successor's has, and looks for more.
  void on_offer();
  void on_successor(const Roster& roster);
  // Closes no more rounds but a first one, which no other daemon could take up.
  void stop();

  const mesh::JobName& name() const { return name_; }
  const Roster& roster() const { return seats_.roster(); }
  const Losses& losses() const { return seats_.losses(); }
  bool is_live() const { return hosts_.attending() > 0; }
  bool is_current() const { return is_live() && !succession_.decided(); }
  bool can_go_on() const { return is_current() && !is_over(round()); }
  bool could_take(const Offer& offer) const;
  bool drained() const { return !is_starting() && (!is_live() || (!has_news_ && untold_.empty())); }
  // Why it has not been admitted.
  mesh::Diagnosis explain_to(const Offer& newcomer);
  JobStatus status();

 private:
  struct Attempt {
    mesh::AttemptId id = 0;
    mesh::Round round = 0;
  };
  // Why an attempt was dropped.
  struct Outage {
    mesh::Ending ending;  // for the ranks that cannot make its round again
    bool repeatable = false;
  };

  // In root_job.cpp: who is in the job, and whether it goes on.
  void welcome(mesh::HostIndex host, mesh::DaemonId daemon);
  void forget(mesh::HostIndex host);
  void interrupt(mesh::HostIndex host, const std::string& reason);
  void learn(const Losses& losses, const std::optional<mesh::Ending>& ending);
  void note_abstentions(const RankSet& ranks);
  void give_up(mesh::HostIndex host, const std::string& reason);
  void note_if_cut_off();
  void take_back_verdicts();
  void fail(const mesh::Ending& ending);
  void word_losses();
  Error error_for_losses(mesh::Round from) const;
  void end(const mesh::Ending& ending, bool failed);
  void send_cancellation(mesh::DaemonId host);
  void tell(mesh::HostIndex host);
  void announce();
  void changed();
  void recharge();

  // In root_rounds.cpp: collecting, judging and diagnosing a round.
  void open(mesh::Round round);
  void serve_late(mesh::HostIndex host, mesh::Round round, Operation operation);
  void advance();
  void check_round();
  void judge();
  bool lets_grow_pass();
  bool all_answer() const;
  bool is_worth_gathering() const;
  void send_result();
  void go();
  void drop_attempt(Error why, bool repeatable);
  void answer();
  std::vector<std::string> awaited_by(const mesh::Ask& question) const;
  CachedDiagnosis& diagnose(mesh::Round round);
  mesh::Diagnosis make_diagnosis(bool open) const;
  std::string lack(Rank rank, bool open) const;

  mesh::Round round() const { return seats_.round(); }
  // With the one whose payloads are moving.
  mesh::Round rounds_closed() const {
    return std::max(round(), attempt_ ? attempt_->round + 1 : 0);
  }
  // Until a new job's first result, its ranks have no roster to come back with.
  bool lacks_roster() const { return is_new_ && round() == 0; }
  bool awaits_first_calls() const { return lacks_roster() && !attempt_ && !outage_; }
  bool is_starting() const { return awaits_first_calls() && !is_over(0); }
  bool is_over(mesh::Round round) const {
    return covers(ending_, round) || (lost_from_ && *lost_from_ <= round);
  }
  mesh::HostIndex host_count() const { return roster().hosts.size(); }
  Uid uid() const { return name_.uid; }
  Time now() const { return parts_.net.scheduler.now(); }

  const RootParts parts_;
  Owner& owner_;
  Offers& offers_;
  const mesh::JobName name_;
  const bool is_new_;
  Seats seats_;
  HostWatch hosts_;
  Succession succession_;
  Stragglers stragglers_;
  FormerRoots former_roots_;
  JobLog log_;
  Charge charge_;
  std::optional<Holding> holding_;
  std::optional<JobRecords::Entry> entry_;
  uint64_t lineup_bytes_ = 0;
  bool stopping_ = false;

  std::set<mesh::HostIndex> watching_;
  std::map<std::string, RankSet> verdicts_;  // on hosts, by their reason
  std::vector<bool> cut_off_from_;           // by host, if it gave those with no quorum in reach
  std::string eviction_;                     // why the latest ranks were evicted
  Time verdict_at_ = Time::min();
  std::optional<mesh::Round> lost_from_;  // by losses that hosts have yet to be told of
  std::optional<mesh::Ending> ending_;
  bool cancelled_ = false;                  // and `ending_` says by whom
  bool has_news_ = false;                   // for every host
  std::map<mesh::HostIndex, bool> untold_;  // and whether it will be their first word
  uint64_t logged_ = 0;                     // how many losses

  const uint32_t radix_;
  std::optional<Attempt> attempt_;  // the latest, until it is dropped or another round closes
  std::optional<Outage> outage_;
  std::optional<mesh::Result> result_;  // the latest, for a host that has missed it
  bool told_partners_ = false;
  std::string step_;
  Time changed_at_;
  std::map<mesh::DaemonId, std::string> troubles_;  // with the attempt's data
  std::map<mesh::DaemonId, mesh::Ask> questions_;
  CachedDiagnosis open_diagnosis_;
  CachedDiagnosis closed_diagnosis_;

  Task announce_;
  Task advance_;
  Task judge_;
  Task answer_;
  Task expire_;
};

}  // namespace rdzv
