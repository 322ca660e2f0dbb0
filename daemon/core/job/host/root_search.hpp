// Keeps one host in touch with a job's root, whichever daemon that now is. If ranks have waited on
// the root for peer-timeout, the first of the job's hosts that answers stands in for it. The search
// for those before it goes on, so that all hosts come to agree. They need not agree for the job to
// be safe, since a call needs every rank, and a successor a majority.
#pragma once

#include "daemon/core/job/common/patience.hpp"
#include "daemon/core/net/finder.hpp"

namespace rdzv {

class RootSearch {
 public:
  struct Callbacks {
    // The job's hosts, in order, or none if they are not known.
    std::function<std::vector<mesh::Daemon>()> hosts;
    // There is a new root, which knows nothing of this host. `before` is 0 if it was lost.
    std::function<void(mesh::DaemonId before)> changed;
  };

  enum class Outset : uint8_t {
    kInTouch,
    kUnknown,
    kGivenUp,  // by another job on this host, so that this one need not wait for it as well
  };
  RootSearch(const Surroundings& net, Ledger& ledger, Peers& peers, Uid uid, mesh::Daemon root,
             Outset outset, Callbacks callbacks);

  void on_lost(const PeerLoss& loss);
  // Since when a rank has waited, if one does.
  void set_wait(std::optional<Time> began);

  // 0 while there is none.
  mesh::DaemonId id() const { return id_; }
  // 0 for the job's own root, or else 1 + the index of the host that stands in.
  uint32_t skipped() const { return chosen_; }
  const mesh::Daemon& daemon() const { return candidates_[chosen_].daemon; }
  // Empty while the root answers.
  std::string problem() const;
  // Whether it has been out of reach for longer than finding it takes.
  bool is_overdue() const;
  // Whether a host stands in for that daemon.
  bool has_given_up(const mesh::Daemon& root) const {
    return chosen_ != 0 && candidates_[0].daemon.name == root.name;
  }

 private:
  struct Candidate {
    mesh::Daemon daemon;
    std::unique_ptr<Finder> finder;
  };

  void search(uint32_t index, Link::Detour detour = {});
  void choose(uint32_t index, mesh::DaemonId id);
  void tick();
  void widen();

  const Surroundings net_;
  Ledger& ledger_;
  Peers& peers_;
  const Uid uid_;
  Callbacks callbacks_;
  Charge charge_;
  std::vector<Candidate> candidates_;
  uint32_t chosen_ = 0;
  mesh::DaemonId id_ = 0;
  Peers::Pin hold_;
  Peers::Pin pin_;  // while a rank waits
  std::string loss_;
  Time began_;
  Patience patience_;
  std::optional<Time> wait_began_;
  Task tick_;
};

}  // namespace rdzv
