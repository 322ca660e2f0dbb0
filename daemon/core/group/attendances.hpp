// The lasting jobs that have ranks on this host. It hands each request and each message from a root
// to the right one, and makes one from a rank's roster if there is none. It also answers a root
// that asks after ranks which have not come back since this daemon started.
#pragma once

#include "daemon/core/group/attendance.hpp"

namespace rdzv {

class Attendances {
 public:
  Attendances(const HostParts& parts, const Surroundings& net) : parts_(parts), net_(net) {}

  // For a job's first session. Null if there is one of that id already.
  std::shared_ptr<Attendance> open(mesh::DaemonId root, const RootLabel& label,
                                   const mesh::Start& start, const std::vector<OwnedCall>& calls);
  std::shared_ptr<Attendance> find(Uid uid, mesh::JobId id) const;
  // Null unless that rank is in a lasting job.
  Attendance* of(MemberId member) const;

  std::optional<Error> rejoin(Uid uid, const Member& member, const local::Rejoin& message);
  void leave(MemberId member, mesh::Departure departure);
  void watch(const SharedRequest& request, const local::Watch& message);
  void unwatch(Handle connection);

  void handle(mesh::DaemonId from, const mesh::WantRoster& message) { pass(from, message); }
  void handle(mesh::DaemonId from, const mesh::Standing& message) { pass(from, message); }
  void handle(mesh::DaemonId from, const mesh::Successor& message) { pass(from, message); }
  void handle(mesh::DaemonId from, const mesh::Report& message);
  void handle(mesh::DaemonId from, const mesh::Inquire& message);
  void on_lost(const PeerLoss& loss);
  void stop();

  // Those that have ranks here.
  void for_each(Uid asker, const std::function<void(mesh::JobId, const Attendance&)>& visit) const;

 private:
  using Key = std::pair<mesh::JobId, Uid>;
  struct Inquiry {
    Inquiry(Ledger& ledger, Uid uid) : charge(ledger, uid) {}
    Charge charge;
    std::optional<Computation> check;
  };

  template <class Message>
  void pass(mesh::DaemonId from, const Message& message) {
    const auto job = find(message.uid, message.job);
    if (job && job->root() == from) job->handle(message);
  }
  std::shared_ptr<Attendance> add(Attendance::Setup setup);
  // Throws Error.
  std::shared_ptr<Attendance> restore(Uid uid, const Roster& roster, Rank rank);

  const HostParts parts_;
  const Surroundings net_;
  std::map<Key, std::shared_ptr<Attendance>> jobs_;
  std::map<MemberId, Attendance*> job_of_;
  std::map<Handle, std::weak_ptr<Attendance>> watched_;
  std::map<std::pair<Key, mesh::DaemonId>, Inquiry> inquiries_;
  bool stopping_ = false;
};

}  // namespace rdzv
