// The jobs that have started with ranks on this host. It hands each request and each message to the
// right one, and makes one from the journal or a rank's roster if there is none. It also answers a
// root that asks after ranks of which no journal knows, as after the host has restarted.
#pragma once

#include "daemon/core/job/host/host_job.hpp"
#include "daemon/core/job/host/pending_table.hpp"

namespace rdzv {

class HostJobTable {
 public:
  HostJobTable(const HostParts& parts, const Surroundings& net, PendingTable& pending,
               Journal& journal, Bans& bans, HostJob::Expel expel)
      : parts_(parts),
        net_(net),
        pending_(pending),
        journal_(journal),
        bans_(bans),
        expel_(std::move(expel)) {}

  // After the bans have been recalled.
  void recall();
  std::shared_ptr<HostJob> find(Uid uid, mesh::JobId id) const;
  // Null unless that rank is in a job that has started.
  HostJob* of(MemberId member) const;

  std::optional<Error> rejoin(Uid uid, const Member& member, const local::Rejoin& message);
  void leave(MemberId member, mesh::Departure departure);
  // For a newcomer that the roster has, but that will not come.
  void forfeit(Uid uid, const Bytes& roster, Rank rank, bool died);
  void watch(const SharedRequest& request, const local::Watch& message);
  void unwatch(Handle connection);

  template <class Message>
  requires requires(HostJob& job, const Message& message) { job.handle(message); }
  void handle(mesh::DaemonId from, const Message& message) {
    const auto job = find(message.uid, message.job);
    if (job && job->root() == from) job->handle(message);
  }
  void handle(mesh::DaemonId from, const mesh::Start& message);
  void handle(mesh::DaemonId from, const mesh::Result& message);
  void handle(mesh::DaemonId from, const mesh::Data& message);
  void handle(mesh::DaemonId from, const mesh::Report& message);
  void handle(mesh::DaemonId from, const mesh::Inquire& message);
  void on_delivered(mesh::DaemonId to, mesh::AttemptId attempt);
  void on_lost(const PeerLoss& loss);
  void stop();
  bool drained() const;

  // Those that have ranks here.
  void for_each(Uid asker, const std::function<void(mesh::JobId, const HostJob&)>& visit) const;

 private:
  using Key = std::pair<mesh::JobId, Uid>;
  struct Inquiry {
    Inquiry(Ledger& ledger, Uid uid) : charge(ledger, uid) {}
    Charge charge;
    std::optional<Computation> check;
  };

  std::shared_ptr<HostJob> add(HostJob::Setup setup);
  HostJob::Setup setup_for(Uid uid, const Roster& roster, mesh::HostIndex index) const;
  // Throws Error.
  std::shared_ptr<HostJob> restore(Uid uid, const Roster& roster, Rank rank);

  const HostParts parts_;
  const Surroundings net_;
  PendingTable& pending_;
  Journal& journal_;
  Bans& bans_;
  HostJob::Expel expel_;
  std::map<Key, std::shared_ptr<HostJob>> jobs_;
  std::map<MemberId, HostJob*> job_of_;
  std::map<Handle, std::weak_ptr<HostJob>> watched_;
  std::map<std::pair<Key, mesh::DaemonId>, Inquiry> inquiries_;
  bool stopping_ = false;
};

}  // namespace rdzv
