#include "daemon/core/net/lookup.hpp"

#include <fmt/core.h>

namespace rdzv {

Lookup::Lookup(const Surroundings& net, Uid uid, HostPort host,
               std::function<void(const std::vector<Address>&)> done)
    : net_(net),
      uid_(uid),
      host_(std::move(host)),
      done_(std::move(done)),
      request_(net.io, *this),
      backoff_(net.scheduler),
      retry_(net.scheduler, uid, [this] { ask(); }) {
  retry_.start(0s);
}

std::string Lookup::problem() const {
  return fmt::format("the name {} does not resolve on {} ({}). Check its spelling, and DNS there",
                     host_.host, net_.self.settings.name,
                     failure_.empty() ? "the resolver has not answered" : failure_);
}

void Lookup::ask() {
  if (const auto literal = Address::from_literal(host_.host, host_.port)) return done_({*literal});
  net_.io.perform(action::Resolve{request_.open(), uid_, host_.host});
}

void Lookup::on_resolved(const event::Resolved& answer) {
  request_.close();
  std::vector<Address> addresses = answer.addresses;
  for (Address& address : addresses) address.port = host_.port;
  if (addresses.empty()) {
    failure_ = answer.problem;
    // A name server is shared by the whole cluster, so it is asked less eagerly than a daemon.
    retry_.start(50ms + backoff_.next());
  }
  done_(addresses);
}

}  // namespace rdzv
