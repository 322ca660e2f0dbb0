// Dials a daemon's addresses until the right daemon answers at one, or it is destroyed. The first
// address gets a head start, and each is retried on its own, so a dead one delays no other.
//
// A detour is tried before any address, and again for as long as its last hop finds the daemon's
// port closed. So the hosts of a tree do not all dial a root that restarts.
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
         Callbacks callbacks, Duration delay = 0s, Link::Detour detour = {});

  bool all_failed() const;
  bool was_refused() const { return met(Fault::Cause::kRefused); }
  // Whether a daemon has answered, in another version of the protocol.
  bool met_other_version() const { return met(Fault::Cause::kVersion); }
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

  bool met(Fault::Cause cause) const;
  void dial_all(Duration delay);
  bool takes_detour();

  const Surroundings net_;
  std::string name_;
  Callbacks callbacks_;
  Link::Detour detour_;  // of the first attempt, which is the only one while there is this
  Time began_;
  Duration trust_ = 0s;  // in the last hop's word, from the beginning
  std::list<Attempt> attempts_;
};

}  // namespace rdzv
