// The local processes that wait to take a lost rank of a running job. Each applies to the root that
// it names, again whenever that root restarts, and its call ends with the roster that includes it.
#pragma once

#include "daemon/core/job/host/waiters.hpp"
#include "daemon/core/net/routes.hpp"

namespace rdzv {

class Newcomers {
 public:
  Newcomers(const HostParts& parts, Routes& routes) : parts_(parts), routes_(routes) {}

  void admit(const local::PackedJoinMesh& join, OwnedCall call);
  void leave(MemberId member);

  void handle(mesh::DaemonId from, const mesh::Admit& message);
  void handle(mesh::DaemonId from, const mesh::Report& message);
  void on_lost(const PeerLoss& loss);

  std::vector<JobStatus> status(Uid asker) const;

 private:
  class Newcomer : Waiters::Owner {
   public:
    Newcomer(Newcomers& all, const local::PackedJoinMesh& join, OwnedCall call);

    mesh::DaemonId root() const override { return root_; }
    RootLabel root_label() const override;
    std::string root_problem() const override;
    void prepare(mesh::Ask& ask) override { ask.job = application.seat.ticket; }
    void on_timed_out(const Member& member, const mesh::Diagnosis& why) override;
    void on_root_lost();
    void withdraw();

    const MemberId id;
    const mesh::Apply application;
    Waiters waiters;

   private:
    void apply();
    void refuse(const Error& error);

    Newcomers& all_;
    Charge charge_;
    std::shared_ptr<Route> route_;
    mesh::DaemonId root_ = 0;
    Peers::Pin pin_;
    Task apply_;
    Route::Watch watch_;
  };

  Newcomer* find(mesh::DaemonId root, Uid uid, Ticket ticket) const;

  const HostParts parts_;
  Routes& routes_;
  std::map<MemberId, std::unique_ptr<Newcomer>> waiting_;
  std::map<std::pair<Uid, Ticket>, MemberId> by_ticket_;
};

}  // namespace rdzv
