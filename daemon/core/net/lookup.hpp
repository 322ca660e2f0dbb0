#pragma once

#include <functional>
#include <string>
#include <vector>

#include "daemon/core/net/surroundings.hpp"
#include "daemon/core/runtime/backoff.hpp"

namespace rdzv {

// Turns a host into addresses, retrying until it can. It calls back from a timer or an event, never
// from its constructor: with no addresses after each failure, and at last with some.
class Lookup : Handler {
 public:
  Lookup(const Surroundings& net, Uid uid, HostPort host,
         std::function<void(const std::vector<Address>&)> done);

  // Why there is no answer yet.
  std::string problem() const;

 private:
  void ask();
  void on_resolved(const event::Resolved& answer) override;

  const Surroundings net_;
  Uid uid_;
  HostPort host_;
  std::function<void(const std::vector<Address>&)> done_;
  std::string failure_;
  OwnedHandle request_;
  Backoff backoff_;
  Task retry_;
};

}  // namespace rdzv
