// A root's touch with the hosts of a job. A host that attends reports on its own ranks. One
// whose daemon has restarted knows nothing of the job until a rank there next calls, so while
// somebody waits, this finds that daemon and asks it whether the ranks' processes still run. A host
// that cannot be found for peer-timeout of that waiting is lost.
#pragma once

#include "daemon/core/job/common/patience.hpp"
#include "daemon/core/job/root/root_parts.hpp"
#include "daemon/core/job/root/seats.hpp"
#include "daemon/core/net/finder.hpp"

namespace rdzv {

class HostWatch {
 public:
  using Lost = std::function<void(mesh::HostIndex host, const std::string& reason)>;

  HostWatch(const RootParts& parts, Uid uid, const Seats& seats, Lost lost);

  void attend(mesh::HostIndex host, mesh::DaemonId daemon);
  void release(mesh::HostIndex host);
  // Gives the hosts that attended through that daemon.
  std::vector<mesh::HostIndex> on_lost(const PeerLoss& loss);
  // A host has come here after waiting in vain for that many roots, which get little more time.
  void distrust(uint32_t skipped);
  void renew_patience();
  // Whether any rank waits, in a call or for losses.
  void set_waiting(bool waiting);
  // Has every host answer once. For ranks that wait where the root cannot see it, as in a transfer.
  void check();

  size_t attending() const { return attending_; }
  // The daemon through which it attends, or 0.
  mesh::DaemonId attendant(mesh::HostIndex host) const {
    return hosts_[host].attends ? hosts_[host].daemon : 0;
  }
  // Empty unless the host is known to be out of reach.
  std::string problem(mesh::HostIndex host) const;
  bool answers(mesh::HostIndex host) const { return parts_.peers.answers(hosts_[host].daemon); }

 private:
  struct Host {
    mesh::DaemonId daemon = 0;
    Peers::Pin hold;
    Peers::Pin pin;  // while somebody waits
    bool attends = false;
    Patience patience;
    std::string loss;
    std::unique_ptr<Finder> finder;
  };

  void reach(mesh::HostIndex index, mesh::DaemonId daemon);
  void on_return();
  void let_go(Host& host);
  void tick();
  void look_at(mesh::HostIndex index);
  void inquire(mesh::HostIndex index);
  Time now() const { return parts_.net.scheduler.now(); }
  Duration limit() const { return parts_.net.self.settings.peer_timeout; }

  const RootParts parts_;
  const Uid uid_;
  const Seats& seats_;
  Lost lost_;
  Charge charge_;
  std::vector<Host> hosts_;
  size_t attending_ = 0;
  uint32_t distrusted_ = 0;
  std::optional<Time> wait_began_;
  Time no_verdict_before_;
  Time no_dial_before_;
  bool checking_ = false;
  mesh::HostIndex next_ = 0;
  Task tick_;
};

}  // namespace rdzv
