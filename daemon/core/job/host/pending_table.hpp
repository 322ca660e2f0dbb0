// The jobs that local ranks wait for, by name and root. It hands each message from a root to the
// right one, and their calls to a job that starts.
#pragma once

#include "daemon/core/job/host/pending_job.hpp"
#include "daemon/core/net/tunnels.hpp"

namespace rdzv {

class PendingTable {
 public:
  // What a job starts from.
  struct Handover {
    RootLabel root_label;
    std::vector<OwnedCall> calls;  // fewer than the seats, if some ranks left as the job started
    uint64_t tree = 0;
  };

  PendingTable(const HostParts& parts, Routes& routes, Tunnels& tunnels, NearMisses& near_misses)
      : parts_(parts), routes_(routes), tunnels_(tunnels), near_misses_(near_misses) {}

  // What a first call waits under.
  static mesh::JobName name_of(const local::PackedJoinMesh& join, const Call& call);
  bool has(const mesh::JobName& name) const;

  // Takes a rank's first call.
  void admit(const local::PackedJoinMesh& join, OwnedCall call);
  void leave(MemberId member, mesh::Departure departure);
  Handover release(mesh::DaemonId root, const mesh::Start& start);

  void handle(mesh::DaemonId from, const mesh::Refuse& message);
  void handle(mesh::DaemonId from, const mesh::Challenge& message);
  void handle(mesh::DaemonId from, const mesh::WantPlacement& message);
  void handle(mesh::DaemonId from, const mesh::Report& message);
  void on_lost(const PeerLoss& loss);

  // Each with its root.
  std::vector<std::pair<JobStatus, mesh::DaemonId>> status(Uid asker) const;

 private:
  // Ranks may spell one root in several ways, and each spelling waits on its own. So do ranks with
  // other evidence, which follows the root in the second part.
  using Key = std::pair<mesh::JobName, std::string>;

  // What the next job is likely to resemble.
  struct Latest {
    uint32_t size = 0;
    RankSet ranks;  // on this host
  };

  uint32_t expected_here(const local::PackedJoinMesh& join) const;
  std::vector<PendingJob*> find(const mesh::JobName& name, mesh::DaemonId root) const;
  void drop_if_empty(const Key& key);

  const HostParts parts_;
  Routes& routes_;
  Tunnels& tunnels_;
  NearMisses& near_misses_;
  std::map<Key, std::shared_ptr<PendingJob>> jobs_;
  std::map<MemberId, std::weak_ptr<PendingJob>> job_of_;
  Latest latest_;
};

}  // namespace rdzv
