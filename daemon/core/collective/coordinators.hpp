// The jobs that have started with this daemon as their root. It hands each message from a host to
// the right one, and drops a job once all of its hosts are done or lost.
#pragma once

#include "daemon/core/collective/coordinator.hpp"

namespace rdzv {

class Coordinators {
 public:
  explicit Coordinators(const RootParts& parts) : parts_(parts) {}

  void start(const std::shared_ptr<const View>& view, const Tally& first) {
    jobs_.try_emplace(view->id, parts_, view).first->second.start(first);
  }

  template <class Message>
  requires requires(Coordinator& job, const Message& message) { job.handle(0, message); }
  void handle(mesh::DaemonId from, const Message& message) {
    const auto found = jobs_.find(message.job);
    if (found == jobs_.end()) return;
    Coordinator& job = found->second;
    if (const auto host = job.group().active_host(from)) job.handle(*host, message);
    if (job.group().finished()) jobs_.erase(found);
  }

  void handle(mesh::DaemonId /*from*/, const mesh::Cancel& message) {
    for (auto& [id, job] : jobs_) {
      const View& view = job.group().view();
      if (view.job() == message.job && view.name.uid == message.name.uid &&
          job_of(view.name.job) == job_of(message.name.job)) {
        job.cancel(message.error);
      }
    }
  }

  void on_lost(const PeerLoss& loss) {
    for (auto& [id, job] : jobs_) {
      if (const auto host = job.group().active_host(loss.peer)) job.lose(*host, loss);
    }
    std::erase_if(jobs_, [](const auto& entry) { return entry.second.group().finished(); });
  }

  void stop() {
    for (auto& [id, job] : jobs_) job.stop();
  }
  bool drained() const { return jobs_.empty(); }

  // Those that are still running.
  std::map<mesh::JobId, JobStatus> status(Uid asker) {
    std::map<mesh::JobId, JobStatus> all;
    for (auto& [id, job] : jobs_) {
      const Group& group = job.group();
      if (group.state() != Group::State::kRunning || !may_see(asker, group.view().name.uid))
        continue;
      all[group.view().job()] = job.status();
    }
    return all;
  }

 private:
  const RootParts parts_;
  std::map<mesh::JobId, Coordinator> jobs_;
};

}  // namespace rdzv
