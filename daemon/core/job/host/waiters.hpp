// The local calls of one job that wait on its root, before the job has started or in a later round.
// It owns them. While they wait, it asks the root now and then who is missing, and once more at a
// deadline, so that a timeout is exact.
#pragma once

#include <map>
#include <set>

#include "daemon/core/local/outcomes.hpp"
#include "daemon/core/net/peers.hpp"
#include "daemon/core/report/history.hpp"

namespace rdzv {

// What a daemon needs to be the host of ranks.
struct HostParts {
  Scheduler& scheduler;
  const Self& self;
  Ledger& ledger;
  Peers& peers;
  Outcomes& outcomes;
  History& history;
};

// How a job's ranks know its root.
struct RootLabel {
  std::string name;    // "node1:7477"
  std::string choice;  // ", the configured default"; empty if they named it
};

inline bool has_default_root(const BasicMeshRank<Bytes>& rank) {
  return rank.root.host.empty() && rank.fallback != RootFallback::kLocal;
}

class Waiters {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual mesh::DaemonId root() const = 0;
    virtual RootLabel root_label() const = 0;
    // Why the root cannot be asked; empty if it can.
    virtual std::string root_problem() const = 0;
    // Fills in what the root needs to know of this host's wait.
    virtual void prepare(mesh::Ask& /*ask*/) {}
    // Adds what this host knows to the cause of a timeout.
    virtual void annotate(mesh::Diagnosis& /*why*/) const {}
    // Its call has failed, and is gone.
    virtual void on_timed_out(const Member& member, const mesh::Diagnosis& why) = 0;
  };

  Waiters(const HostParts& parts, Owner& owner, mesh::JobName name);

  // For messages and status. At first it is the one in the name.
  void set_step(std::string step) { step_ = std::move(step); }
  void add(OwnedCall call, uint32_t size);
  // Null if that rank has no call here.
  OwnedCall take(MemberId member);
  // Ends the wait.
  std::vector<OwnedCall> take_all();
  // Fails these calls with the error, as the job's ranks are told it.
  void fail(std::vector<OwnedCall> calls, const Error& error);
  void note_failure(const Error& error) { remember(explain(error, "failed")); }

  void on_report(const mesh::Report& report);
  void forget_report();

  const mesh::JobName& name() const { return name_; }
  const std::map<MemberId, OwnedCall>& calls() const { return calls_; }
  // That of one of the calls, or 0 if there is none.
  Duration timeout() const { return calls_.empty() ? 0s : calls_.begin()->second->timeout(); }
  // Whether a local rank has been given an error.
  bool has_failed() const { return last_error_.has_value(); }
  // Without its local ranks.
  JobStatus describe(JobState state) const;

 private:
  Error explain(const Error& error, const std::string& outcome) const;
  const Error& remember(Error error);
  mesh::Diagnosis diagnosis() const;
  void on_deadline(MemberId member);
  void time_out(MemberId member);
  void ask();
  void show_progress();
  void recharge();

  const HostParts parts_;
  Owner& owner_;
  const mesh::JobName name_;
  std::string step_;  // of the latest call
  uint32_t size_ = 0;
  Charge charge_;
  std::map<MemberId, OwnedCall> calls_;
  // The calls that are past their deadline, and the serial that a report must be newer than.
  std::map<MemberId, uint64_t> overdue_;
  Time changed_at_;
  uint64_t first_serial_ = 0;  // of this wait; 0 if nobody waits
  uint64_t answered_serial_ = 0;
  std::optional<mesh::Diagnosis> report_;
  uint64_t digest_ = 0;  // of its missing ranks
  std::optional<Error> last_error_;
  MemberId progress_shown_to_ = 0;
  Task ask_;
  Task progress_;
};

}  // namespace rdzv
