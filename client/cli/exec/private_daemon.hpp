// A task's share in the private daemon of its launch on this host. See keeper.hpp.
//
// The tasks of all hosts are also a job of their own. Its first barrier holds every command back
// until all hosts have found the root. Its second keeps the daemons until all commands have ended.
// A newcomer is not in that job, so the daemons also stay while a job that has grown needs them.
#pragma once

#include <optional>
#include <rdma_rendezvous/rendezvous.hpp>

#include "client/cli/exec/keeper.hpp"
#include "client/cli/exec/task.hpp"

namespace rdzv::cli {

class PrivateDaemon {
 public:
  explicit PrivateDaemon(Waiter& waiter) : waiter_(waiter) {}
  PrivateDaemon(const PrivateDaemon&) = delete;
  PrivateDaemon& operator=(const PrivateDaemon&) = delete;
  // The host's last task waits here until the daemon and its directory have gone.
  ~PrivateDaemon();

  // Returns once every task of the launch has a daemon. `options` become those of the tasks' own
  // job, with its name, the daemon's socket and the root. Throws Error or Interrupted.
  void open(const PrivateLaunch& launch, rdma_rendezvous::Options& options);
  // After the command has succeeded. A task that failed must not wait, since its launcher may have
  // to stop the others.
  void await_other_tasks();
  // After the command has failed, perhaps only because the root's daemon went with its last rank.
  void name_earlier_ends();

  // Null if there are no others.
  rdma_rendezvous::Job* tasks() { return tasks_ ? &*tasks_ : nullptr; }
  // It hangs up when the daemon has ended.
  int keeper_socket() const { return keeper_.get(); }
  // 0 unless it is this process's child.
  pid_t keeper_process() const { return keeper_process_; }

 private:
  std::optional<DaemonInfo> meet_keeper(const PrivateLaunch& launch);
  HostPort await_root(const PrivateLaunch& launch, const std::string& socket);
  void await_keeper();

  Waiter& waiter_;
  Fd keeper_;
  pid_t keeper_process_ = 0;
  std::optional<rdma_rendezvous::Job> tasks_;
  Linger linger_ = Linger::kBriefly;
  bool is_newcomer_ = false;
};

}  // namespace rdzv::cli
