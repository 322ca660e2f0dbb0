// What a rank says to its daemon, and what it makes of the replies. It has no socket or clock of
// its own, so the simulation runs the same code as a program does.
//
// A call is one of the start functions, then dispatch(), then advance() whenever the link is ready
// or wake_time() has come, until that gives a result. If anything after the start throws, pass the
// cause to give_up(). The daemon owns the deadline, since it knows who is missing; ours is a little
// later, for a daemon that has stopped answering.
//
// Until the daemon says Committed, nobody has seen the payload. Up to then a lost connection is
// made again and the call repeated, and a failure leaves a job that can start afresh. After it, a
// mesh job repeats its error. A pairwise job commits each call on its own.
//
// With its first result a mesh job gets its roster. From then on it rejoins whichever daemon it
// next finds and repeats its call, and it stays a member after a failure, so that it can shrink.
#pragma once

#include <atomic>
#include <functional>

#include "client/launch/job_plan.hpp"
#include "client/library/place.hpp"
#include "client/link/local_link.hpp"

namespace rdzv {

class Participant {
 public:
  // The daemon answers at most 250 ms after the deadline.
  static constexpr Duration kBackstop = 450ms;

  struct Caller {
    Wording words;
    std::function<Ticket()> new_ticket;
    std::function<void(rdzv_notice, const std::string&)> notify;  // may be empty
  };

  // With `enters` it is a newcomer, which takes a lost rank's place as its first call begins,
  // unless start_entering() comes first. Throws Error, as does everything that concerns a call.
  Participant(LocalLink& link, JobPlan plan, Caller caller, bool enters);
  // In a successor or a subgroup of `parent`.
  Participant(LocalLink& link, const Participant& parent, std::shared_ptr<const Place> place);
  // Tells the daemon of such a member, so that it sees at once if the process dies.
  void announce();
  void leave(bool cancelled = false) noexcept;

  const JobPlan& plan() const { return plan_; }
  const Wording& words() const { return caller_.words; }
  bool is_pairwise() const { return std::holds_alternative<PairwiseRank>(plan_.member); }
  Rank rank() const { return plan_.rank(); }
  uint32_t size() const { return plan_.size(); }
  const std::string& name() const;
  // The name with the secret's digest and the first call's step.
  std::string joined_as() const;
  std::string title() const;
  mesh::Round rounds() const { return rounds_; }
  // The number of a mesh job's latest plain exchange, from 1, or 0.
  mesh::Round latest_exchange() const { return latest_exchange_; }
  void notify(rdzv_notice notice, const std::string& text) const;
  // On its host, in the job that the process joined.
  std::optional<uint32_t> position() const;

  // These three may be used by any thread. There is no place until a mesh job's first call has
  // completed, and `what` is the call that needs one.
  std::shared_ptr<const Place> place() const;
  std::shared_ptr<const Place> require_place(const char* what) const;
  bool is_calling() const { return calling_; }

  // For the calls that start from now on. Empty takes it back.
  void set_step(std::string label);
  const std::string& step() const { return step_; }
  void start(local::Call request, Duration timeout, Time now);
  void start_split(int64_t color, int64_t key, Duration timeout, Time now);
  void start_succession(Operation operation, Duration timeout, Time now, bool evicts = false);
  void start_grow(Intake intake, Duration timeout, Time now);
  // A newcomer's wait for any new rank, which then takes the place of the plan's.
  void start_entering(Duration timeout, Time now);
  void dispatch(Time now);
  // A caller that is about to poll anyway saves a system call by not reading all.
  std::optional<ResultBuffer> advance(Time now, bool read_all);
  Time wake_time() const;
  // Throws the error of a cancelled call.
  [[noreturn]] void cancel();
  void give_up(const std::exception& cause);
  // Where the split, succession or grow that just completed has put this rank, once. Null if
  // nowhere.
  std::shared_ptr<const Place> take_next_place();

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

    void back_off(int cause, Time now);
  };

  void require_no_call() const;
  void begin(local::Call request, Duration timeout, Time now);
  void end_call();
  void dial(Time now);
  void join();
  void send(Time now);
  std::optional<ResultBuffer> take_replies(Time now);
  ResultBuffer take_result(const local::Result& result);
  bool take_successor(const local::Successor& successor, Time now);
  bool take_admission(const Bytes& roster, Time now);
  void end_calls(Operation operation);
  void take_members(const local::Members& members);
  void set_place(std::shared_ptr<const Place> place);
  void on_lost(Time now);
  Error explain(Error error) const;
  void disconnect();

  LocalLink& link_;
  JobPlan plan_;
  Caller caller_;
  bool enters_ = false;
  Ticket ticket_ = 0;
  std::string step_;
  std::string first_step_;  // part of the name, so that first calls with other labels wait apart

  Call call_;  // while calling_
  std::atomic<bool> calling_ = false;
  local::RequestId last_id_ = 0;
  mesh::Round rounds_ = 0;
  mesh::Round latest_exchange_ = 0;
  uint32_t splits_ = 0;
  bool ever_committed_ = false;
  std::optional<Error> broken_;  // what every further call fails with

  std::shared_ptr<const Place> place_;
  mutable std::mutex placing_;
  std::optional<local::Abandon> abandoned_;  // which each new daemon is told too
  bool late_replies_ = false;                // to an abandoned call, on this connection
  std::optional<local::Commitment> commitment_;
  // Why the job counts it as gone. It must then never commit, as a quorum has been counted without
  // it.
  std::optional<Error> out_;
  bool succeeded_ = false;
  std::optional<std::shared_ptr<const Place>> next_place_;
};

}  // namespace rdzv
