// Dials a daemon's addresses until the right daemon answers at one, or it is destroyed. The first
// address gets a head start, and each is retried on its own, so a dead one delays no other.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "daemon/core/net/link.hpp"
#include "daemon/core/runtime/backoff.hpp"

namespace rdzv {

class Dialer {
 public:
  struct Callbacks {
    std::function<bool(const mesh::Daemon&)> wanted;
    std::function<void(std::unique_ptr<Link>)> connected;
    // `link` is the attempt that failed, if it got as far as dialling.
    std::function<void(const Address&, const Fault&, const Link* link)> failed;
  };

  // `name` is what messages call the daemon.
  Dialer(const Surroundings& net, std::string name, const std::vector<Address>& addresses,
         Callbacks callbacks, Duration delay = 0s);

  bool all_failed() const;
  // Whether a daemon has answered, in another version of the protocol.
  bool met_other_version() const;
  // Why nobody has answered.
  std::string problem() const;

 private:
  struct Attempt : Link::Owner {
    Attempt(Dialer& owner, const Address& target);
    void dial();
    void on_greeted(Link& greeted) override;
    void on_down(Link& ended, const Fault& cause) override;
    void fail(const Fault& cause);

    Dialer& dialer;
    Address address;
    std::unique_ptr<Link> link;
    std::optional<Fault> fault;
    Backoff backoff;
    Task timer;
  };

  const Surroundings net_;
  std::string name_;
  Callbacks callbacks_;
  std::list<Attempt> attempts_;
};

}  // namespace rdzv
