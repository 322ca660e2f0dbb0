// The jobs that have started with ranks on this host. It hands each call, and each message from a
// root or a partner, to the right one.
#pragma once

#include <deque>

#include "daemon/core/collective/job.hpp"
#include "daemon/core/group/attendances.hpp"

namespace rdzv {

class Jobs {
 public:
  Jobs(const HostParts& parts, PendingJobs& pending, Attendances& attendances)
      : parts_(parts), pending_(pending), attendances_(attendances) {}

  // Whether that rank's job has started. It stays so until the rank leaves.
  bool has(MemberId member) const { return job_of_.contains(member); }
  // Null unless the rank is in a session now.
  Job* of(MemberId member) const;
  void call(OwnedCall call);
  void leave(MemberId member, mesh::Departure departure);

  void handle(mesh::DaemonId from, const mesh::Start& message);
  void handle(mesh::DaemonId from, const mesh::Go& message);
  void handle(mesh::DaemonId from, const mesh::Result& message);
  void handle(mesh::DaemonId from, const mesh::End& message);
  void handle(mesh::DaemonId from, const mesh::Report& message);
  void handle(mesh::DaemonId from, const mesh::Data& message);

  void on_delivered(mesh::DaemonId to, mesh::JobId job);
  void on_lost(const PeerLoss& loss);
  void stop();
  bool drained() const;

  // Those that still have ranks here, by what they go by.
  std::map<mesh::JobId, JobStatus> status(Uid asker) const;

 private:
  // Data that came before its job's Start, which may never come.
  struct Early {
    Early(const HostParts& parts, Uid uid, std::function<void()> expired);
    Charge charge;
    std::unique_ptr<Inbox> inbox;
    Task expiry;
  };

  Job* find(mesh::JobId id) const;
  Job* find(mesh::JobId id, mesh::DaemonId root) const;
  void on_ended(mesh::JobId id);

  const HostParts parts_;
  PendingJobs& pending_;
  Attendances& attendances_;
  std::map<mesh::JobId, std::unique_ptr<Job>> jobs_;
  std::map<MemberId, mesh::JobId> job_of_;
  std::map<mesh::JobId, Early> early_;
  std::deque<mesh::JobId> ended_;  // the latest, whose stragglers are dropped
  bool stopping_ = false;
};

}  // namespace rdzv
