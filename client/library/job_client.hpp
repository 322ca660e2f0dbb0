// This process's place in a job: what stands behind an rdzv_job.
//
// A call is start(), then finish() until it gives a result, or wait(). The daemon owns the
// deadline, since it knows who is missing; ours is a little later, for a daemon that has stopped
// answering.
//
// Until the daemon says Committed, nobody has seen the payload. Up to then a lost connection is
// made again and the call repeated, and a failure leaves a job that can start afresh. After it, a
// mesh job repeats its error. A pairwise job commits each call on its own.
//
// A first call's payload may go to the root before that, if the daemon says Exposed. The call is
// then repeated with that notice, and the next daemon finds out whether it may be. If it
// fails before Withheld, it counts as committed.
//
// With its first result a mesh job gets its roster, unless a daemon or a rank of release 1.0 is in
// it. Without one it lives and dies with its connection. With one it rejoins whichever daemon it
// next finds and repeats its call, and it stays a member after a failure, so that it can shrink.
//
// The label of a first call becomes part of the name that the rank joins under, which any daemon
// keeps apart. That of a later call goes in a request that a daemon of release 1.0 refuses.
#pragma once

#include <rdma_rendezvous/rendezvous.h>
#include <sys/types.h>

#include <optional>
#include <string>

#include "client/launch/job_plan.hpp"
#include "client/library/loss_watch.hpp"
#include "client/library/mismatch.hpp"
#include "client/library/wakeup.hpp"
#include "client/link/daemon_link.hpp"

namespace rdzv {

class JobClient {
 public:
  // Plans the job and connects. Throws Error, as do start(), finish() and wait().
  explicit JobClient(const rdzv_options& options);
  // A successor or a subgroup, with its parent's settings.
  JobClient(const JobClient& parent, std::shared_ptr<const Place> place);
  JobClient(const JobClient&) = delete;
  JobClient& operator=(const JobClient&) = delete;
  ~JobClient();

  bool is_pairwise() const { return std::holds_alternative<PairwiseRank>(plan_.member); }
  Rank rank() const { return plan_.rank(); }
  uint32_t size() const { return plan_.size(); }
  // What the launcher says.
  const JobPlan& plan() const { return plan_; }
  // Null until the first call has completed, and for a job that has no roster.
  std::shared_ptr<const Place> place() const;
  // `what` is the call that needs it. Throws Error.
  std::shared_ptr<const Place> require_place(const char* what) const;
  mesh::Round rounds() const { return origin_.call; }
  const std::string& name() const;
  const std::string& device() const { return plan_.device; }
  Duration timeout() const { return timeout_; }
  void set_timeout(Duration timeout) { timeout_ = timeout; }
  // For the calls that start from now on. Empty takes it back.
  void set_step(std::string label);
  const Wording& words() const { return words_; }
  // Of the latest call that completed.
  Origin origin();

  void start(local::Call request);
  void start_succession(Operation operation);
  void start_split(int64_t color, int64_t key);
  std::optional<ResultBuffer> finish();
  ResultBuffer wait();
  // Where the latest of those two has put this rank, once. Null if in no subgroup.
  std::shared_ptr<const Place> take_next_place();

  // These two may be used by one other thread.
  const std::vector<rdzv_loss>& wait_for_loss(Duration timeout);
  int loss_descriptor() { return loss_watch().descriptor(); }

  // -1 with errno set on failure.
  int descriptor() noexcept;
  void cancel() noexcept;

 private:
  struct Call {
    local::Call request;
    Time started;
    Time deadline;
    bool committed = false;
    Time redial;  // while the link is closed
    Duration pause = 1ms;
    int dial_error = ETIMEDOUT;
    local::RequestId id = 0;  // only a later call with a label has one, and a succession
    bool splits = false;
    uint64_t exposed_at = 0;

    void back_off(int cause, Time now);
  };

  template <class Step>
  auto ending_call_on_failure(Step step);
  std::optional<ResultBuffer> advance(Call& call, bool read_all);
  void begin(local::Call request);
  void dial(Call& call);
  void join();
  void send(Call& call);
  std::optional<ResultBuffer> take_replies(Call& call);
  ResultBuffer take_result(const Call& call, const local::Result& result);
  bool take_successor(Call& call, const local::Successor& successor);
  void set_place(std::shared_ptr<const Place> place);
  void on_lost(Call& call);
  Error explain(Error error) const;

  void require_owner() const;
  void require_no_call() const;
  LossWatch& loss_watch();
  Call& current_call();
  Interest interest() const;
  void update_descriptor();
  void notify(rdzv_notice notice, const std::string& text) const;
  std::string title() const;
  std::string joined_as() const;

  void end_call();
  void abandon(const Error& error);
  void leave(bool cancelled) noexcept;
  void disconnect();

  JobPlan plan_;
  Wording words_;
  decltype(rdzv_options::on_notice) on_notice_;
  void* context_;
  pid_t owner_;
  DaemonLink link_;
  Wakeup wakeup_;
  Ticket ticket_ = 0;
  std::string step_;
  std::string first_step_;  // part of the name under which this rank has joined
  local::RequestId last_id_ = 0;
  Origin origin_;
  bool ever_committed_ = false;
  std::optional<Call> call_;
  std::optional<Error> broken_;

  std::atomic<bool> has_completed_a_call_ = false;
  bool enters_ = false;  // as a newcomer, before its first call can be made
  std::shared_ptr<const Place> place_;
  mutable std::mutex placing_;               // for the other thread's sake
  std::optional<local::Abandon> abandoned_;  // which each new daemon is told too
  bool late_replies_ = false;                // to an abandoned call, on this connection
  std::optional<local::Commitment> commitment_;
  bool succeeded_ = false;
  std::optional<std::shared_ptr<const Place>> next_place_;
  std::unique_ptr<LossWatch> watch_;
  std::atomic<Duration> timeout_;
  std::atomic<bool> calling_ = false;
  std::atomic<LossWatch*> watching_ = nullptr;
};

}  // namespace rdzv
