#include "daemon/core/net/dialer.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text.hpp"

namespace rdzv {
namespace {

constexpr Duration kHeadStart = 200ms;

// How much a fault tells: a daemon that answered badly says more than an address with nobody at it.
int weight(const std::optional<Fault>& fault) {
  if (!fault) return 1;
  switch (fault->cause) {
    case Fault::Cause::kWrongKey:
    case Fault::Cause::kPlainText:
    case Fault::Cause::kNoDescriptors:
    case Fault::Cause::kVersion: return 3;
    case Fault::Cause::kRefused: return 2;
    case Fault::Cause::kOtherDaemon:
    case Fault::Cause::kNotAllowed: return 0;
    default: return 1;
  }
}

}  // namespace

Dialer::Dialer(const Surroundings& net, std::string name, const std::vector<Address>& addresses,
               Callbacks callbacks, Duration delay, Link::Detour detour)
    : net_(net),
      name_(std::move(name)),
      callbacks_(std::move(callbacks)),
      detour_(std::move(detour)),
      began_(net.scheduler.now()) {
  for (const Address& address : addresses) attempts_.emplace_back(*this, address);
  if (!detour_ || attempts_.empty()) {
    dial_all(delay);
    return;
  }
  const Duration least = net.self.settings.peer_timeout / 4;
  trust_ = least + Duration(net.scheduler.random() % least.count());
  attempts_.front().timer.start(delay);
}

void Dialer::dial_all(Duration delay) {
  detour_ = nullptr;
  for (Attempt& attempt : attempts_) {
    attempt.timer.start(delay);
    delay += kHeadStart;
  }
}

// A firewall may refuse only the hop, so its word is checked, ever more rarely.
bool Dialer::takes_detour() {
  if (!detour_) return false;
  if (net_.scheduler.now() - began_ < trust_) return true;
  trust_ *= 4;
  return false;
}

bool Dialer::all_failed() const {
  return std::all_of(attempts_.begin(), attempts_.end(),
                     [](const Attempt& attempt) { return attempt.fault.has_value(); });
}

bool Dialer::met(Fault::Cause cause) const {
  return std::any_of(attempts_.begin(), attempts_.end(), [&](const Attempt& attempt) {
    return attempt.fault && attempt.fault->cause == cause;
  });
}

std::string Dialer::problem() const {
  if (attempts_.empty()) return fmt::format("{} has no address that others can dial", name_);
  const Attempt& telling = *std::max_element(
      attempts_.begin(), attempts_.end(),
      [](const Attempt& a, const Attempt& b) { return weight(a.fault) < weight(b.fault); });
  const std::string host = telling.address.host();
  return fmt::format("{}{} {}", HostPort{name_, telling.address.port}.text(),
                     host == name_ ? "" : fmt::format(" ({})", host),
                     telling.fault ? telling.fault->text : Link::kSilent);
}

Dialer::Attempt::Attempt(Dialer& owner, const Address& target)
    : dialer(owner),
      address(target),
      backoff(owner.net_.scheduler),
      timer(owner.net_.scheduler, [this] { dial(); }) {}

void Dialer::Attempt::dial() {
  if (!dialer.net_.self.allows(address)) {
    return fail({Fault::Cause::kNotAllowed,
                 fmt::format("is outside the networks that \"allow\" lists in the configuration "
                             "of {}",
                             dialer.net_.self.settings.name)});
  }
  link = dialer.takes_detour() ? dialer.detour_(*this)
                               : std::make_unique<Link>(dialer.net_, *this, address);
}

void Dialer::Attempt::on_greeted(Link& greeted) {
  const mesh::Daemon& daemon = greeted.peer().daemon;
  if (dialer.callbacks_.wanted(daemon)) return dialer.callbacks_.connected(std::move(link));
  greeted.fail({Fault::Cause::kOtherDaemon,
                fmt::format("is answered by another daemon, which calls itself {}", daemon.name)});
}

void Dialer::Attempt::on_down(Link& ended, const Fault& cause) {
  const bool is_of_peer = cause.cause == Fault::Cause::kRefused || ended.greeted();
  if (ended.tunnelled() && !is_of_peer) {
    dialer.net_.scheduler.retire(std::move(link));
    return dialer.dial_all(0s);
  }
  Fault explained = cause;
  if (cause.cause == Fault::Cause::kRefused) {
    explained.text += dialer.net_.self.machine.is_private
                          ? ". The launch's ranks on that host have all ended, or never started"
                          : ". Is rdma-rendezvousd running there, with a key?";
  } else if (cause.cause == Fault::Cause::kClosed) {
    explained.text += " during the handshake. Does \"allow\" in its configuration admit this host?";
  }
  fail(explained);
}

void Dialer::Attempt::fail(const Fault& cause) {
  fault = cause;
  if (dialer.detour_ && cause.cause != Fault::Cause::kRefused) dialer.dial_all(0s);
  timer.start(backoff.next());
  for (Attempt& next : dialer.attempts_) {
    if (dialer.detour_) break;
    if (next.fault || next.link) continue;
    next.timer.start(0s);
    break;
  }
  const Link* ended = link.get();
  dialer.net_.scheduler.retire(std::move(link));
  dialer.callbacks_.failed(address, cause, ended);
}

}  // namespace rdzv
