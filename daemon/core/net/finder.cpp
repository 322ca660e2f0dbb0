#include "daemon/core/net/finder.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace rdzv {
namespace {
constexpr size_t kBytesPerAttempt = 1536;
}

Finder::Finder(const Surroundings& net, Ledger& ledger, Peers& peers, Uid uid, mesh::Daemon wanted,
               std::function<void(mesh::DaemonId)> found, Link::Detour detour)
    : net_(net),
      peers_(peers),
      wanted_(std::move(wanted)),
      found_(std::move(found)),
      detour_(std::move(detour)),
      charge_(ledger, uid, (1 + wanted_.addresses.size()) * kBytesPerAttempt),
      socket_(ledger, uid, Ledger::Resource::kSocket),
      task_(net.scheduler, uid, [this] { begin(); }) {
  task_.start(0s);
}

std::string Finder::problem() const {
  if (dialer_) return dialer_->problem();
  if (net_.self.machine.security != Security::kClosed)
    return wanted_.name + " has not been reached";
  return fmt::format("the daemon on {} has no cluster key, so it cannot reach {}", net_.self.name(),
                     wanted_.name);
}

void Finder::begin() {
  if (id_ == 0 && peers_.answers(wanted_.id)) id_ = wanted_.id;
  if (id_ == 0 && is_this_daemon()) id_ = net_.self.id;
  if (peers_.knows(id_)) return std::exchange(found_, {})(id_);
  if (net_.self.machine.security == Security::kClosed) return;
  Dialer::Callbacks callbacks{
      [this](const mesh::Daemon& answer) {
        return answer.name == wanted_.name && answer.id != net_.self.id;
      },
      [this](std::unique_ptr<Link> link) {
        id_ = link->peer().daemon.id;
        peers_.adopt(std::move(link));
        net_.scheduler.retire(std::move(dialer_));
        task_.start(0s);
      },
      [](const Address& /*address*/, const Fault& /*fault*/, const Link* /*link*/) {}};
  task_.spend(wanted_.addresses.size() * 4 * kEffortPerMessage);
  dialer_ = std::make_unique<Dialer>(net_, wanted_.name, wanted_.addresses, std::move(callbacks),
                                     0s, detour_);
}

bool Finder::is_this_daemon() const {
  const Self& self = net_.self;
  const auto& addresses = wanted_.addresses;
  const auto is_own = [&](const Address& each) {
    return self.is_local(each) && each.port == self.port();
  };
  return wanted_.name == self.name() &&
         (addresses.empty() || std::any_of(addresses.begin(), addresses.end(), is_own));
}

}  // namespace rdzv
