// The local processes that wait to enter a running job, in a lost rank or a new one. Each applies
// to the root that it names, again whenever that restarts, and goes where that root sends it. Its
// call ends with the roster that includes it. If it has given up by then, the job is told that this
// rank has gone.
#pragma once

#include "daemon/core/job/host/host_job_table.hpp"
#include "daemon/core/net/routes.hpp"

namespace rdzv {

class Newcomers {
 public:
  Newcomers(const HostParts& parts, const Surroundings& net, Routes& routes, HostJobTable& hosted);

  void admit(const local::PackedJoinMesh& join, OwnedCall call);
  void leave(MemberId member, mesh::Departure departure);

  void handle(mesh::DaemonId from, const mesh::Admit& message);
  void handle(mesh::DaemonId from, const mesh::Redirect& message);
  void handle(mesh::DaemonId from, const mesh::Report& message);
  void on_lost(const PeerLoss& loss);

  std::vector<JobStatus> status(Uid asker) const;

 private:
  using Key = std::pair<Uid, Ticket>;

  class Entrant : Waiters::Owner {
   public:
    Entrant(Newcomers& all, const local::PackedJoinMesh& join, OwnedCall call);

    mesh::DaemonId root() const override { return root_; }
    RootLabel root_label() const override;
    std::string root_problem() const override;
    void prepare(mesh::Ask& ask) override { ask.job = application.seat.ticket; }
    void on_timed_out(const Member& member, const mesh::Diagnosis& why) override;
    // With no daemon, to the root that it named.
    void turn_to(const std::optional<mesh::Daemon>& daemon);
    void retract();

    const MemberId id;
    const mesh::Apply application;
    Waiters waiters;
    std::optional<mesh::Admit> admission;

   private:
    void find_root();
    void apply(mesh::DaemonId root);

    Newcomers& all_;
    const Time since_;
    Charge charge_;
    std::shared_ptr<Route> route_;
    std::string sent_to_;  // that root's label, unless it is at the one that it named
    std::unique_ptr<Finder> finder_;
    mesh::DaemonId root_ = 0;
    Peers::Pin pin_;
    Task find_;
    Task turn_back_;
    Route::Watch watch_;
  };
  struct Quitter {
    Time until;
    bool died = false;
    Charge charge;
  };

  Entrant* find(Uid uid, Ticket ticket) const;
  void forget_quitters();

  const HostParts parts_;
  const Surroundings net_;
  Routes& routes_;
  HostJobTable& hosted_;
  std::map<MemberId, std::unique_ptr<Entrant>> waiting_;
  std::map<Key, MemberId> by_ticket_;
  std::map<Key, Quitter> quitters_;
  Task forget_;
};

}  // namespace rdzv
