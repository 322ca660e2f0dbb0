// Checks, a few at a time, whether the daemons of some hosts answer. It keeps no link. A user's
// probes share one allowance of sockets.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "daemon/core/net/locator.hpp"
#include "daemon/core/net/path_check.hpp"
#include "daemon/core/runtime/ledger.hpp"

namespace rdzv {

class HostProbe {
 public:
  struct Plan {
    Uid uid = 0;
    std::vector<HostPort> hosts;
    Duration patience;  // for each
    bool checks_path = false;
  };

  // Calls `done` once, never from the constructor. It may destroy this.
  HostProbe(const Surroundings& net, Ledger& ledger, Plan plan, std::function<void()> done);

  // What is known so far. It has neither an answer nor a problem if the host is yet to be tried.
  HostStatus status(size_t index) const;

 private:
  struct Attempt {
    Attempt(HostProbe& probe, size_t index);
    Holding socket;
    Charge charge;
    std::unique_ptr<Locator> locator;
    std::optional<PathCheck> path;
    Task patience;
  };

  void advance();
  void on_found(size_t index, std::unique_ptr<Link> link);
  void finish(size_t index, HostStatus result);

  const Surroundings net_;
  Ledger& ledger_;
  Plan plan_;
  std::function<void()> done_;
  Charge charge_;
  std::vector<HostStatus> results_;  // of the hosts tried so far
  std::map<size_t, std::unique_ptr<Attempt>> attempts_;
  Task next_;
};

}  // namespace rdzv
