// One host's ranks in a lasting job, for as long as any is connected or watches. It outlives the
// job's sessions, and is made again from a rank's roster after a restart.
//
// While a session runs, calls go to that, and this only tells the census who has gone. Between
// sessions it holds the calls, and it always holds those of shrink and replace. Whenever something
// changes, and whenever the root does, it tells the root all that it knows.
#pragma once

#include "daemon/core/group/root_search.hpp"
#include "daemon/core/group/waiters.hpp"
#include "proto/roster.hpp"

namespace rdzv {

class Attendance : Waiters::Owner {
 public:
  struct Setup {
    mesh::JobName name;
    mesh::JobId id = 0;
    uint32_t size = 0;
    mesh::HostIndex index = 0;
    RankSet ranks;
    mesh::Daemon root;
    RootLabel root_label;
    mesh::JobId session = 0;      // if it begins with the job's first
    std::function<void()> ended;  // queued news
  };

  Attendance(const HostParts& parts, const Surroundings& net, Setup setup);

  // From local ranks.
  void add(const Member& member, mesh::Round rounds);
  void call(OwnedCall call);
  // The rank stays, but a call of its has failed, so the job can make no more.
  void abandon(const Member& member, const local::Abandon& message);
  // A rank here will make no more rounds. If there is a session, it tells the others.
  void give_up(const Error& why);
  void leave(MemberId member, mesh::Departure departure);
  // They went just as the job started.
  void note_absent(const RankSet& ranks);
  void watch(const SharedRequest& request, const local::Watch& message);
  void unwatch(Handle connection);
  // The job has been cancelled.
  void fail_watches(const Error& why);

  // From its sessions.
  void set_roster(Bytes roster);
  // All of the calls, or none unless every rank waits for that round.
  std::vector<OwnedCall> release(mesh::DaemonId from, const mesh::Start& start);
  void on_completed();
  void on_over(const Error& why);
  // The session has ended but the job need not, unless there is a `failure`.
  void on_suspended(std::vector<OwnedCall> calls, const std::optional<Error>& failure);

  // From its root.
  void handle(const mesh::WantRoster& message);
  void handle(const mesh::Standing& message);
  void handle(const mesh::Successor& message);
  void handle(const mesh::Report& message) { waiters_.on_report(message); }
  void on_lost(const PeerLoss& loss) { search_.on_lost(loss); }
  // Says no more, so that the ranks which this daemon drops do not count as gone.
  void stop() { stopped_ = true; }

  mesh::DaemonId root() const override { return search_.id(); }
  RootLabel root_label() const override;
  mesh::JobId id() const { return id_; }
  std::string_view digest() const { return digest_of(waiters_.name().job); }
  const RankSet& ranks() const { return ranks_; }
  bool has_calls() const { return !waiters_.calls().empty(); }
  bool has_members() const { return !members_.empty(); }
  // Why that rank cannot come back, if it cannot.
  std::optional<Error> check_return(Rank rank) const;
  bool is_finished() const { return members_.empty() && watchers_.empty() && finished_; }
  const Losses& losses() const { return losses_; }
  // For a root other than its own.
  mesh::Found findings() const;
  JobStatus status() const;

 private:
  struct Present {
    Rank rank = 0;
    mesh::Round rounds = 0;
    mesh::JobId committed = 0;
  };
  struct Watcher {
    SharedRequest request;
    Time until;
    bool awaits_answer = false;
    uint64_t told = 0;  // how many losses
  };

  std::string root_problem() const override { return search_.problem(); }
  void prepare(mesh::Ask& ask) override;
  void on_timed_out(const Member& member, const mesh::Diagnosis& why) override;

  void on_new_root(mesh::DaemonId before);
  std::vector<mesh::Daemon> hosts() const;
  void changed(Duration delay);
  void report();
  void send(mesh::DaemonId to, mesh::Attend message);
  std::optional<Error> failure_for(uint32_t skipped) const;
  void fail(const Error& why);
  void serve();
  void serve_successor(MemberId member);
  void learn(const Losses& losses);
  void tell_watchers();
  void recharge();
  Uid uid() const { return waiters_.name().uid; }
  Time now() const { return parts_.scheduler.now(); }

  const HostParts parts_;
  Io& io_;
  const mesh::JobId id_;
  const uint32_t size_;
  const mesh::HostIndex index_;
  const RankSet ranks_;
  const RootLabel root_label_;
  std::function<void()> ended_;
  Charge charge_;
  std::optional<Holding> holding_;
  Waiters waiters_;
  RootSearch search_;
  Bytes roster_;  // empty until the job's first round has moved

  std::map<MemberId, Present> members_;
  std::map<Rank, MemberId> by_rank_;
  std::map<Handle, Watcher> watchers_;
  std::optional<Time> wait_began_;
  mesh::JobId session_ = 0;
  bool in_session_ = false;
  mesh::Round rounds_ = 0;  // the most that a rank here has completed
  mesh::Round rounds_elsewhere_ = 0;
  Losses losses_;
  std::optional<Error> failure_;
  bool has_abandoned_ = false;
  uint32_t failed_at_stand_in_ = 0;  // which root's verdict that is
  std::optional<mesh::Successor> successor_;
  std::map<mesh::JobId, Bytes> commitments_;

  // Of the present root.
  bool heard_ = false;
  bool wants_roster_ = false;
  bool knows_commitments_ = true;

  bool unreported_ = false;
  bool finished_ = false;
  bool stopped_ = false;
  MemberId served_to_ = 0;
  Task report_;
  Task serve_;
  Task tell_;
  Task lapse_;
  Task give_up_;
};

}  // namespace rdzv
