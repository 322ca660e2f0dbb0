#include "daemon/core/net/path_check.hpp"

#include <fmt/core.h>

#include <utility>

namespace rdzv {
namespace {
// Each is long enough for TCP to send one lost packet again.
constexpr Duration kPaddedAlone = 400ms;
constexpr Duration kLastChance = 300ms;
}  // namespace

PathCheck::PathCheck(const Surroundings& net, const Address& address,
                     std::function<void(bool)> done)
    : net_(net),
      address_(address),
      done_(std::move(done)),
      next_(net.scheduler, [this] { advance(); }) {
  Link::Owner& owner = *this;
  padded_.emplace(net_, owner, address_, Link::Padding::kFull);
  next_.start(kPaddedAlone);
}

std::string PathCheck::problem(const std::string& from, const std::string& to) {
  return fmt::format(
      "small packets pass between {} and {}, but large ones are lost. Is the MTU of their "
      "interfaces larger than the network's? Lower it, or allow jumbo frames on the way",
      from, to);
}

void PathCheck::on_greeted(Link& link) {
  link.close();
  if (state_ == State::kInconclusive) return;
  const bool plain = plain_ && &link == &*plain_;
  state_ = plain ? State::kPlainAnswered : State::kInconclusive;
  next_.start(plain ? kLastChance : 0s);
}

void PathCheck::on_down(Link& /*link*/, const Fault& /*fault*/) {
  state_ = State::kInconclusive;
  next_.start(0s);
}

void PathCheck::advance() {
  if (state_ != State::kPadded) {
    padded_.reset();
    plain_.reset();
    return std::exchange(done_, nullptr)(state_ == State::kPlainAnswered);
  }
  state_ = State::kBoth;
  Link::Owner& owner = *this;
  plain_.emplace(net_, owner, address_);
  next_.start(1s);
}

}  // namespace rdzv
