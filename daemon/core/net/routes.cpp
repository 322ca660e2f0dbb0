#include "daemon/core/net/routes.hpp"

#include <utility>

namespace rdzv {
namespace {

// After this a name is looked up again, in case it has been pointed at another host.
constexpr Duration kRemember = 60s;
constexpr size_t kMostRemembered = 1024;

void tell_watchers(const Route& route) {
  for (Task* watcher : route.watchers) watcher->start(0s);
}

}  // namespace

Routes::Routes(const Surroundings& net, Peers& peers)
    : net_(net), peers_(peers), forget_(net.scheduler, [this] { recent_.clear(); }) {}

std::shared_ptr<Route> Routes::to(Uid uid, const HostPort& host, const Locator::Bypass& bypass) {
  if (host.host.empty()) return std::make_shared<Route>(Route{uid, host, net_.self.id});
  if (held_.size() >= sweep_at_) {
    std::erase_if(held_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * held_.size() + 16;
  }
  std::weak_ptr<Route>& known = held_[{uid, host.text()}];
  std::shared_ptr<Route> route = known.lock();
  if (!route) known = route = std::make_shared<Route>(Route{uid, host});
  recheck(route, bypass);
  return route;
}

void Routes::recheck(const std::shared_ptr<Route>& route, const Locator::Bypass& bypass) {
  if (route->locator || peers_.knows(route->id)) return;
  recent_.erase({route->uid, route->host.text()});
  const std::weak_ptr weak(route);  // alive in each callback, since it owns the locator
  Locator::Callbacks callbacks{[this, weak](std::unique_ptr<Link> link) {
                                 const std::shared_ptr<Route> found = weak.lock();
                                 lead_to(found, link ? link->peer().daemon.id : net_.self.id);
                                 if (link) peers_.adopt(std::move(link));
                                 net_.scheduler.retire(std::move(found->locator));
                               },
                               [this, weak] { lead_to(weak.lock(), net_.self.id); },
                               [self = route.get()] {
                                 const bool first = !std::exchange(self->has_failed, true);
                                 if (first || self->locator->hopeless()) tell_watchers(*self);
                               }};
  route->id = 0;
  route->has_failed = false;
  route->locator =
      std::make_unique<Locator>(net_, route->uid, route->host, std::move(callbacks), bypass);
}

void Routes::lead_to(const std::shared_ptr<Route>& route, mesh::DaemonId id) {
  route->id = id;
  if (recent_.size() < kMostRemembered) recent_[{route->uid, route->host.text()}] = route;
  forget_.start_within(kRemember);
  tell_watchers(*route);
}

}  // namespace rdzv
