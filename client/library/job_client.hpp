// What stands behind an rdzv_job: a Participant on a real socket and clock, in a process that has
// threads and signals, and may fork. A call is a start, then finish() until it gives a result, or
// wait().
#pragma once

#include <rdma_rendezvous/rendezvous.h>
#include <sys/types.h>

#include "client/library/loss_watch.hpp"
#include "client/library/mismatch.hpp"
#include "client/library/participant.hpp"
#include "client/library/shown_pairs.hpp"

namespace rdzv {

class JobClient {
 public:
  // Plans the job and connects. With RDZV_GROW, its wait to be taken in is then under way. Throws
  // Error, as do the starts, finish() and wait().
  explicit JobClient(const rdzv_options& options);
  // A successor or a subgroup, with its parent's settings.
  JobClient(const JobClient& parent, std::shared_ptr<const Place> place);
  JobClient(const JobClient&) = delete;
  JobClient& operator=(const JobClient&) = delete;
  ~JobClient();

  const Participant& participant() const { return participant_; }
  Duration timeout() const { return timeout_; }
  void set_timeout(Duration timeout) { timeout_ = timeout; }
  void set_step(std::string label) { participant_.set_step(std::move(label)); }
  // Of the latest call that completed.
  Origin origin();

  void start(local::Call request);
  void start_succession(Operation operation, bool evicts);
  void start_grow(Intake intake);
  void start_split(int64_t color, int64_t key);
  std::optional<ResultBuffer> finish();
  ResultBuffer wait();
  std::shared_ptr<const Place> take_next_place();

  // These two may be used by one other thread.
  const std::vector<rdzv_loss>& wait_for_loss(Duration timeout);
  int loss_descriptor() { return loss_watch().descriptor(); }

  // -1 with errno set on failure.
  int descriptor() noexcept;
  void cancel() noexcept;

 private:
  JobClient(const rdzv_options& options, JobPlan plan);

  template <class Step>
  void drive(Step step);
  void dispatch();
  std::optional<ResultBuffer> advance(bool read_all);
  Interest interest() const;
  void require_owner() const;
  LossWatch& loss_watch();

  pid_t owner_ = getpid();
  PolledLink link_;
  Participant participant_;
  std::atomic<Duration> timeout_;
  std::shared_ptr<const Origin::Job> origin_;
  std::optional<ExchangedPairs> pairs_;  // of the call under way
  std::unique_ptr<LossWatch> watch_;
  std::atomic<LossWatch*> watching_ = nullptr;
};

}  // namespace rdzv
