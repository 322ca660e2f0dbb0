#include "daemon/core/net/locator.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/text.hpp"

namespace rdzv {
namespace {
// A name whose addresses do not answer may have moved.
constexpr Duration kLookUpAgain = 5s;
constexpr Duration kPresumeAfter = 500ms;

bool is_for_many_hosts(const Address& address) {
  if (!address.is_v4()) return address.ip[0] == 0xff;
  return address.ip[12] / 16 == 14 || address.host() == "255.255.255.255";
}

}  // namespace

Locator::Locator(const Surroundings& net, Uid uid, HostPort host, Callbacks callbacks,
                 Bypass bypass)
    : net_(net),
      uid_(uid),
      host_(std::move(host)),
      callbacks_(std::move(callbacks)),
      bypass_(std::move(bypass)),
      timer_(net.scheduler, uid, [this] { look_up(); }),
      presume_(net.scheduler, uid, [this] { callbacks_.presumed(); }) {
  if (host_.port == 0) host_.port = net.self.port();
  timer_.start(0s);
}

std::string Locator::problem() const {
  if (hopeless_) return hopeless_->message;
  if (dialer_) return dialer_->problem();
  if (tunnel_) return fmt::format("{} has not answered yet", host_.text());
  return lookup_ ? lookup_->problem() : fmt::format("{} has not been tried yet", host_.text());
}

void Locator::look_up() {
  if (is_own_name()) return callbacks_.found(nullptr);
  lookup_ = std::make_unique<Lookup>(net_, uid_, host_,
                                     [this](const auto& found) { on_addresses(found); });
}

void Locator::on_addresses(std::vector<Address> addresses) {
  if (addresses.empty()) return callbacks_.failed();
  timer_.start(kLookUpAgain);
  hopeless_.reset();
  const std::string first = addresses[0].host();
  std::erase_if(addresses, is_for_many_hosts);
  may_be_own_ =
      std::any_of(addresses.begin(), addresses.end(), [this](auto& a) { return is_own(a); });
  const auto local = [this](const Address& address) { return net_.self.is_local(address); };
  const bool all_local = std::all_of(addresses.begin(), addresses.end(), local);
  const bool closed = net_.self.machine.security == Security::kClosed;
  if (may_be_own_ && (all_local || closed)) return callbacks_.found(nullptr);
  if (addresses.empty()) {
    hopeless_.emplace(RDZV_INVALID_ARGUMENT,
                      fmt::format("{} is not one host: {} is a multicast or broadcast address",
                                  host_.text(), first));
  } else if (closed) {
    hopeless_.emplace(
        RDZV_DENIED,
        fmt::format(
            "{} is another host, and the daemon on {} has no cluster key, so it talks to no "
            "other. Make a key with \"rdma-rendezvous keygen\" and give it to every daemon",
            host_.text(), net_.self.name()));
  }
  if (hopeless_) return callbacks_.failed();
  if (!all_local) std::erase_if(addresses, local);
  if (addresses != addresses_) reach(std::move(addresses));
}

void Locator::reach(std::vector<Address> addresses) {
  addresses_ = std::move(addresses);
  tunnel_.reset();
  const Bypass bypass = std::exchange(bypass_, nullptr);
  if (bypass && !may_be_own_ && net_.self.allows(addresses_[0]))
    tunnel_ = bypass(*this, addresses_[0]);
  if (!tunnel_) dial();
}

void Locator::on_greeted(Link& link) {
  if (link.peer().daemon.id == net_.self.id) return link.fail({});
  callbacks_.found(std::move(tunnel_));
}

void Locator::on_down(Link& /*link*/, const Fault& /*fault*/) {
  net_.scheduler.retire(std::move(tunnel_));
  dial();
}

void Locator::dial() {
  if (may_be_own_) presume_.start(kPresumeAfter);
  Dialer::Callbacks dialing{
      [this](const mesh::Daemon& answer) {
        return answer.id != net_.self.id || addresses_.size() == 1;
      },
      [this](std::unique_ptr<Link> link) {
        if (link->peer().daemon.id != net_.self.id) return callbacks_.found(std::move(link));
        link->close();
        net_.scheduler.retire(std::move(link));
        callbacks_.found(nullptr);
      },
      [this](const Address& /*address*/, const Fault& /*fault*/, const Link* /*link*/) {
        if (!may_be_own_ && dialer_->all_failed()) callbacks_.failed();
      }};
  dialer_ = std::make_unique<Dialer>(net_, host_.host, addresses_, dialing);
}

bool Locator::is_own_name() const {
  const std::string name = lower(host_.host);
  return host_.port == net_.self.port() &&
         (name == "localhost" || name == lower(net_.self.settings.name));
}

bool Locator::is_own(const Address& address) const {
  const auto& listening = net_.self.machine.listening;
  if (!net_.self.is_local(address)) return false;
  if (listening.empty()) return address.port == net_.self.port();
  return std::any_of(listening.begin(), listening.end(), [&](const Address& own) {
    return own == address || (own.is_wildcard() && own.port == address.port);
  });
}

}  // namespace rdzv
