#include "daemon/core/net/host_probe.hpp"

#include <algorithm>
#include <utility>

#include "proto/version.hpp"

namespace rdzv {
namespace {
// With its handshake, which the shell holds.
constexpr size_t kAttemptBytes = 16 << 10;
constexpr Effort kHandshakeEffort = 300'000;
}  // namespace

HostProbe::HostProbe(const Surroundings& net, Ledger& ledger, Plan plan, std::function<void()> done)
    : net_(net),
      ledger_(ledger),
      plan_(std::move(plan)),
      done_(std::move(done)),
      charge_(ledger, plan_.uid, sizeof(*this)),
      next_(net.scheduler, plan_.uid, [this] { advance(); }) {
  for (const HostPort& host : plan_.hosts) {
    charge_.add(2 * (sizeof host + sizeof(HostStatus)) + host.host.size());
  }
  next_.start(0s);
}

HostStatus HostProbe::status(size_t index) const {
  const auto attempt = attempts_.find(index);
  if (attempt != attempts_.end() && attempt->second->locator) {
    return {.problem = attempt->second->locator->problem()};
  }
  return index < results_.size() ? results_[index] : HostStatus{};
}

HostProbe::Attempt::Attempt(HostProbe& probe, size_t index)
    : socket(probe.ledger_, probe.plan_.uid, Ledger::Resource::kSocket),
      charge(probe.ledger_, probe.plan_.uid, kAttemptBytes),
      patience(probe.net_.scheduler, probe.plan_.uid,
               [&probe, index] { probe.finish(index, probe.status(index)); }) {
  locator = std::make_unique<Locator>(
      probe.net_, probe.plan_.uid, probe.plan_.hosts[index],
      Locator::Callbacks{
          [&probe, index](std::unique_ptr<Link> link) { probe.on_found(index, std::move(link)); },
          [&probe, index] { probe.on_found(index, nullptr); },
          [&probe, index] { probe.finish(index, probe.status(index)); }});
  patience.start(probe.plan_.patience);
}

void HostProbe::advance() {
  while (attempts_.size() < 64 && ledger_.has_socket_for(plan_.uid) &&
         results_.size() < plan_.hosts.size()) {
    if (next_.tired()) return next_.start(0s);
    next_.spend(kHandshakeEffort);
    attempts_[results_.size()] = std::make_unique<Attempt>(*this, results_.size());
    results_.emplace_back();
  }
  if (!attempts_.empty()) return;
  if (results_.size() == plan_.hosts.size()) return std::exchange(done_, nullptr)();
  next_.start(50ms);  // until the user's other sockets make room
}

void HostProbe::on_found(size_t index, std::unique_ptr<Link> link) {
  if (!link) return finish(index, {true, net_.self.name(), release()});
  link->close();
  results_[index] = {true, link->peer().daemon.name, link->peer().release};
  const Address address = link->address();
  net_.scheduler.retire(std::move(link));
  if (!plan_.checks_path) return finish(index, results_[index]);
  Attempt& attempt = *attempts_.at(index);
  net_.scheduler.retire(std::move(attempt.locator));
  attempt.path.emplace(net_, address, [this, index](bool drops_large) {
    const std::string& name = results_[index].name;
    if (!drops_large) return finish(index, results_[index]);
    finish(index, {.name = name, .problem = PathCheck::problem(net_.self.name(), name)});
  });
}

void HostProbe::finish(size_t index, HostStatus result) {
  charge_.add(result.name.size() + result.problem.capacity());
  results_[index] = std::move(result);
  net_.scheduler.retire(std::move(attempts_.extract(index).mapped()));
  next_.start_within(0s);
}

}  // namespace rdzv
