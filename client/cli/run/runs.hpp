// What makes the `run`s of --across one launch: private daemons, and two jobs whose ranks they are.
//
// In the first job, "+run", each says how its ranks ended, so all give the same cause and status.
// The second carries the seating and PMIx's fences. A run that must stop the others leaves it,
// which they see as a loss, just as if the run had been killed or its host had vanished.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/cli/exec/private_daemon.hpp"
#include "client/cli/exec/seating.hpp"

namespace rdzv::cli {

// Why a launch ends before all its ranks have succeeded.
struct Failure {
  uint8_t status = 0;  // 0 only if a rank aborted with that
  std::string message;
  bool is_an_echo = false;  // of a peer's failure
  uint64_t time = 0;        // by its host's clock, to tell a cause from what followed elsewhere

  static void fields(auto& self, auto& visit) {
    visit(self.status, self.message, self.is_an_echo, self.time);
  }
};

// The job in which the runs are the ranks.
struct Across {
  rdma_rendezvous::Options options;
  PrivateLaunch launch;
};

class Runs {
 public:
  Runs(const Across& across, Waiter& waiter);

  // Waits for all runs. Throws Error or Interrupted.
  Seating meet(Share own, bool for_torch, bool keep_going);
  // With the daemon's socket and the root.
  const rdma_rendezvous::Options& options() const { return options_; }
  pid_t keeper() const { return daemon_.keeper_process(); }

  // After meet(), poll these, and then call advance() with them.
  std::vector<pollfd> descriptors();
  void advance(const std::vector<pollfd>& polled);
  bool must_stop() const { return must_stop_; }

  // Exchanges data with the other runs, one fence at a time. take_fence() gives all of it, in
  // order.
  void start_fence(const std::string& data);
  std::optional<std::string> take_fence() { return std::exchange(fenced_, std::nullopt); }

  // Tells the others how this run's ranks ended, and stops theirs if they failed.
  void conclude(const std::optional<Failure>& own);
  // Whether all have concluded, or that can no longer happen. Then verdict() is the launch's.
  bool is_over() const { return over_; }
  const std::optional<Failure>& verdict() const { return verdict_; }
  // Once no rank is left here: keeps the daemon while other hosts need it.
  void part() { daemon_.await_other_tasks(); }

 private:
  void require_same_options(const Seating& seating) const;
  void follow_the_others(bool may_have_lost);
  void collect_verdicts();
  void consider(const Failure& failure);
  void stop_for(const Failure& failure);
  Failure loss_of(size_t run) const;
  Failure failure_from(const rdma_rendezvous::Error& error) const;

  const Across& across_;
  Waiter& waiter_;
  rdma_rendezvous::Options options_;
  PrivateDaemon daemon_;
  std::optional<rdma_rendezvous::Job> together_;
  std::vector<std::string> titles_;  // of the runs, for messages
  bool keep_going_ = false;
  int losses_ = -1;
  bool fencing_ = false;
  std::optional<std::string> fenced_;
  bool must_stop_ = false;
  bool concluded_ = false;
  bool over_ = false;
  std::optional<Failure> verdict_;
};

}  // namespace rdzv::cli
