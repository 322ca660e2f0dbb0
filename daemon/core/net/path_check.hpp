// Tells whether the way to a daemon drops large packets and lets small ones pass, as it does when
// the hosts' MTU is larger than the network's. It dials with a padded Hello. If that gets no answer
// for a while, and a plain one that is dialled later does, the size is to blame.
#pragma once

#include <functional>
#include <optional>

#include "daemon/core/net/link.hpp"

namespace rdzv {

class PathCheck : Link::Owner {
 public:
  // Calls `done` once, within two seconds and never from the constructor. It may destroy this.
  PathCheck(const Surroundings& net, const Address& address,
            std::function<void(bool drops_large)> done);

  // The message for it.
  static std::string problem(const std::string& from, const std::string& to);

 private:
  enum class State : uint8_t { kPadded, kBoth, kPlainAnswered, kInconclusive };

  void on_greeted(Link& link) override;
  void on_down(Link& link, const Fault& fault) override;
  void advance();

  const Surroundings net_;
  Address address_;
  std::function<void(bool)> done_;
  State state_ = State::kPadded;
  std::optional<Link> padded_;
  std::optional<Link> plain_;
  Task next_;
};

}  // namespace rdzv
