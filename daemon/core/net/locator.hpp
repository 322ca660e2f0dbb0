// Finds the daemon behind a host's name, which may be this one. It keeps trying until it succeeds
// or is destroyed, and never calls back from its constructor.
//
// A name may have an address of this host and others besides. Hosts share addresses such as a
// container bridge's, so the others are tried first. If none of them answers, they may as well be
// stale, and the name is presumed to mean this host until one does.
#pragma once

#include <functional>
#include <memory>

#include "daemon/core/net/dialer.hpp"
#include "daemon/core/net/lookup.hpp"

namespace rdzv {

class Locator : Link::Owner {
 public:
  struct Callbacks {
    // With no link, the host is this daemon.
    std::function<void(std::unique_ptr<Link>)> found;
    std::function<void()> presumed;
    // Every way has failed at least once.
    std::function<void()> failed;
  };

  // Gives a tunnel to that address, which is tried before dialling, or null.
  using Bypass = std::function<std::unique_ptr<Link>(Link::Owner&, const Address&)>;

  Locator(const Surroundings& net, Uid uid, HostPort host, Callbacks callbacks, Bypass bypass = {});

  std::string problem() const;
  bool was_refused() const { return dialer_ && dialer_->was_refused(); }
  // Set while it is clear that no daemon can be reached under the name.
  const std::optional<Error>& hopeless() const { return hopeless_; }

 private:
  void on_greeted(Link& link) override;
  void on_down(Link& link, const Fault& fault) override;

  void look_up();
  void on_addresses(std::vector<Address> addresses);
  void reach(std::vector<Address> addresses);
  void dial();
  bool is_own_name() const;
  bool is_own(const Address& address) const;

  const Surroundings net_;
  Uid uid_;
  HostPort host_;
  Callbacks callbacks_;
  Bypass bypass_;
  std::unique_ptr<Link> tunnel_;
  std::unique_ptr<Lookup> lookup_;
  std::vector<Address> addresses_;
  std::unique_ptr<Dialer> dialer_;
  std::optional<Error> hopeless_;
  bool may_be_own_ = false;
  Task timer_;
  Task presume_;
};

}  // namespace rdzv
