// A job that has started, on a host of its ranks. It is made by the root's Start, or from a rank's
// roster for a subgroup or a successor, or from the journal after a restart. It ends once its ranks
// have gone, none watches, and its data has been delivered.
//
// It holds its ranks' calls, tells the root of them, and hands each result on. That comes from the
// root, or from a transfer that runs when the root says go. Whenever anything else changes, and
// whenever the root does, it tells the root all that it knows. Only the root decides that the job
// is over. The exception is a first call whose root is lost, since no other could take that up.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "daemon/core/job/common/rules.hpp"
#include "daemon/core/job/host/job_memory.hpp"
#include "daemon/core/job/host/loss_watchers.hpp"
#include "daemon/core/job/host/root_search.hpp"
#include "daemon/core/job/host/transfer.hpp"
#include "daemon/core/job/host/waiters.hpp"
#include "daemon/core/report/bans.hpp"
#include "proto/roster.hpp"

namespace rdzv {

class HostJob : Waiters::Owner {
 public:
  // Gives the rank the error, now or at its next call, and has it leave.
  using Expel = std::function<void(MemberId, const Error&)>;

  struct Setup {
    mesh::JobName name;
    mesh::JobId id = 0;
    uint32_t size = 0;
    mesh::HostIndex index = 0;
    uint32_t hosts = 0;
    RankSet ranks;
    mesh::Daemon root;
    RootLabel root_label;
    RootSearch::Outset outset = RootSearch::Outset::kInTouch;
    Bytes roster;                    // unless the job is new
    std::vector<Address> addresses;  // of this host, for a new job's roster
    uint64_t tree = 0;
    std::function<void()> ended;  // queued news
    Expel expel;                  // likewise
  };
  HostJob(const HostParts& parts, const Surroundings& net, Journal& journal, Bans& bans,
          Setup setup);
  void recall(const RememberedRanks& record, Memo of_job, Memo of_ranks);

  // From local ranks. Those that are not among a new job's first calls went just as it started.
  void start(std::vector<OwnedCall> calls);
  void rejoin(const Member& member, const local::Rejoin& message);
  void call(OwnedCall call);
  // The rank stays, but a call of its has failed, so the job can make no more.
  void abandon(const Member& member, const local::Abandon& message);
  void leave(MemberId member, mesh::Departure departure);
  // The rank was a newcomer, and gave up before it had its place.
  void forfeit(Rank rank, bool died);
  void watch(const SharedRequest& request, const local::Watch& message);
  void unwatch(Handle connection);
  // Gives the processes of its ranks. The caller sends away those that are connected.
  std::vector<ProcessId> cancel(const Error& why);

  // From its root.
  void handle(const mesh::WantRoster& message);
  void handle(const mesh::RootState& message);
  void handle(const mesh::Successor& message);
  void handle(const mesh::Report& message) { waiters_.on_report(message); }
  void handle(const mesh::Go& message);
  void handle(const mesh::Retry& message);
  void report_again() { changed(0s); }
  // From other daemons too.
  void on_result(mesh::DaemonId from, const mesh::Result& result);
  void on_data(const mesh::Data& data);
  void on_delivered(mesh::DaemonId to, mesh::AttemptId attempt);
  void on_lost(const PeerLoss& loss);
  // Finishes the round under way, and no more. The ranks that it then drops do not count as gone.
  void stop();

  mesh::DaemonId root() const override { return search_.id(); }
  RootLabel root_label() const override;
  bool has_given_up(const mesh::Daemon& root) const { return search_.has_given_up(root); }
  mesh::JobId id() const { return id_; }
  std::string_view secret() const { return digest_of(waiters_.name().job); }
  bool has_members() const { return !members_.empty() || !away_.empty(); }
  bool is_cancelled() const { return is_cancelled_; }
  bool has_successor() const { return successor_ && successor_->decided; }
  // Why that rank cannot come back, if it cannot.
  std::optional<Error> check_return(Rank rank) const;
  bool drained() const { return !stays_; }
  bool is_finished() const {
    return !has_members() && watchers_.empty() && finished_ && !stopping_;
  }
  const Losses& losses() const { return losses_; }
  // For a root other than its own.
  mesh::Found findings() const;
  JobStatus status() const;

 private:
  static constexpr size_t kLongestCause = 2048;

  struct Seat {
    MemberId member = 0;  // while it is connected
    mesh::Round rounds = 0;
    mesh::JobId committed = 0;
    bool vote_known = false;  // otherwise it may have committed through an earlier daemon
    bool has_proposal = false;
    bool timed_out = false;  // in its latest call
    bool has_failed = false;
    bool knows_root = true;
    bool rounds_known = true;  // otherwise it may have completed more, before this daemon started
    ProcessId process;
  };

  // In host_job.cpp: the ranks that are here, as they come, call and go.
  std::string root_problem() const override { return search_.problem(); }
  void on_timed_out(const Member& member, const mesh::Diagnosis& why) override;
  void add(const Member& member, mesh::Round rounds);
  std::optional<Error> commit(Seat& seat, const local::Commitment& commitment);
  void count_ranks();
  void note_gone(Rank rank, bool died);
  void expel(const RankSet& evicted);
  Error error_for_evicted(Rank rank) const;
  void withdraw(mesh::Round round);
  void give_up(const mesh::Ending& why);
  void recharge();

  // In host_reports.cpp: what the root is told, and what it answers.
  void take_verdict(const mesh::Ending& verdict);
  void on_new_root(mesh::DaemonId before);
  Error error_for_root(const PeerLoss& loss) const;
  std::vector<mesh::Daemon> hosts() const;
  void changed(Duration delay);
  void settle();
  void report();
  void finish();
  mesh::HostState state() const;
  std::optional<mesh::Ending> ending_for(uint32_t skipped) const;

  // In host_memory.cpp: the journal, and the ranks that are known only from it.
  void remember();
  void remember_soon();
  void on_ended_while_away(Rank rank);
  void shut_out(Rank rank);

  // In host_rounds.cpp: the way from a call to its outcome.
  void prepare(mesh::Ask& ask) override;
  void arrive_again();
  void send_arrivals();
  void serve_all();
  void serve();
  void serve_successor(MemberId member);
  std::vector<OwnedCall> complete(mesh::Round round);
  Rope take_roster(const Rope& listings);
  Outcomes::Copy copy_for_history(Operation operation);

  // In host_attempts.cpp: payloads that move between hosts.
  const std::shared_ptr<const Placement>& placement();
  Rope listing() const;
  void work();
  void send(mesh::HostIndex to, mesh::Data data);
  void complete_transfer();
  void drop_transfer();
  void cancel_data();
  void await_data();
  void on_stalled();
  void report_trouble();
  std::string trouble() const;

  // Until a new job's first result.
  bool lacks_roster() const { return roster_.empty(); }
  // Whether a round is under way that only this daemon can finish.
  bool is_moving() const { return transfer_ || (lacks_roster() && !waiters_.calls().empty()); }
  bool is_needed() const;
  Seat& seat_of(MemberId member) { return seats_.at(members_.at(member)); }
  Uid uid() const { return waiters_.name().uid; }
  Time now() const { return parts_.scheduler.now(); }

  const HostParts parts_;
  Io& io_;
  Journal& journal_;
  Bans& bans_;
  const mesh::JobId id_;
  const uint32_t size_;
  const mesh::HostIndex index_;
  const uint32_t host_count_;
  const RankSet ranks_;
  const RootLabel root_label_;
  const std::vector<Address> addresses_;
  const uint64_t tree_;
  std::function<void()> ended_;
  Expel expel_;
  Charge charge_;
  std::optional<Holding> holding_;
  Waiters waiters_;
  RootSearch search_;
  LossWatchers watchers_;
  mesh::Daemon
      first_root_;  // for a new job's roster, since the root may restart before that is made
  Bytes roster_;    // which history may share, so it never takes on a charge
  std::shared_ptr<const Placement> placement_;
  uint64_t placement_bytes_ = 0;

  std::map<Rank, Seat> seats_;
  std::map<MemberId, Rank> members_;
  std::map<Rank, ProcessWatch> away_;  // they have not connected to this daemon yet
  std::optional<Time> calling_since_;
  mesh::Round rounds_ = 0;  // the most that a rank here has completed
  mesh::Round rounds_elsewhere_ = 0;
  Losses losses_;
  RankSet abstained_;
  std::string eviction_;                    // why, as the root words it
  std::optional<mesh::Ending> own_ending_;  // that this host has seen cause for
  std::optional<mesh::Ending> verdict_;     // that a root has given
  uint32_t verdict_of_stand_in_ = 0;        // which root's, if it had lost most of the job
  bool has_abandoned_ = false;
  bool is_cancelled_ = false;
  std::optional<mesh::Successor> successor_;
  std::map<mesh::JobId, Bytes> commitments_;
  std::optional<uint64_t> committed_in_turn_;
  MemberId served_to_ = 0;

  // Of the present root.
  bool is_known_ = false;  // to it, so that it takes this host's calls
  bool wants_roster_ = false;
  bool knows_commitments_ = true;
  bool has_changed_ = false;
  std::set<MemberId> unreported_;
  mesh::DaemonId former_root_ = 0;
  bool has_stand_in_ = false;

  bool stays_ = true;  // as the latest report said
  std::optional<Time> unneeded_since_;
  bool finished_ = false;
  bool stopping_ = false;

  // Of the latest attempt.
  mesh::AttemptId attempt_ = 0;
  mesh::Round attempt_round_ = 0;
  std::optional<Schedule> schedule_;
  std::map<mesh::HostIndex, mesh::Daemon> partners_;
  uint64_t partner_bytes_ = 0;
  std::map<mesh::DaemonId, mesh::HostIndex> undelivered_;
  std::optional<Error> orphaned_;  // why its root is gone, so that nobody would call it off
  Inbox inbox_;

  Memo job_memo_;
  Memo ranks_memo_;
  bool is_remembered_ = false;

  Task remember_;
  Task report_;
  Task serve_;
  Task finish_;
  Task work_;
  Task stall_;
  Task trouble_;
  std::unique_ptr<Transfer> transfer_;
  Routine routine_;  // of the transfer
};

}  // namespace rdzv
