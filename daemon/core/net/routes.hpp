// Remembers which daemon each root's name stands for, so that a job on warm links needs no look-up,
// and a user's jobs with one root share one search. Users share none, since a search waits behind
// its user's other look-ups.
#pragma once

#include <map>
#include <memory>

#include "daemon/core/net/locator.hpp"
#include "daemon/core/net/peers.hpp"

namespace rdzv {

struct Route {
  // Starts a task whenever the route changes, first fails, or turns out to be hopeless.
  class Watch {
   public:
    Watch(Route& route, Task& task)
        : route_(route), at_(route.watchers.insert(route.watchers.end(), &task)) {}
    Watch(const Watch&) = delete;
    ~Watch() { route_.watchers.erase(at_); }

   private:
    Route& route_;
    std::list<Task*>::iterator at_;
  };

  Uid uid = 0;
  HostPort host;
  mesh::DaemonId id = 0;             // 0 until it is found or presumed
  std::unique_ptr<Locator> locator;  // until it is found
  bool has_failed = false;           // the locator has tried every way once
  std::list<Task*> watchers;
};

class Routes {
 public:
  Routes(const Surroundings& net, Peers& peers);

  // The search goes on for as long as someone holds the route. No host means this daemon.
  std::shared_ptr<Route> to(Uid uid, const HostPort& host, const Locator::Bypass& bypass = {});
  // Searches again, if the route led to a daemon that is now unknown.
  void recheck(const std::shared_ptr<Route>& route, const Locator::Bypass& bypass = {});

 private:
  using Key = std::pair<Uid, std::string>;

  void lead_to(const std::shared_ptr<Route>& route, mesh::DaemonId id);

  const Surroundings net_;
  Peers& peers_;
  std::map<Key, std::weak_ptr<Route>> held_;
  std::map<Key, std::shared_ptr<Route>> recent_;  // keeps found routes for a while
  size_t sweep_at_ = 0;
  Task forget_;
};

}  // namespace rdzv
