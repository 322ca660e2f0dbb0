#include "client/link/daemon_query.hpp"

#include <fmt/core.h>

#include "common/text.hpp"

namespace rdzv {

DaemonQuery::DaemonQuery(DaemonLink link, const local::Request& request, Duration patience)
    : link_(std::move(link)), deadline_(monotonic_now() + patience) {
  link_.queue(request);
}

local::Reply DaemonQuery::receive() {
  while (true) {
    while (std::optional<local::Reply> next = link_.next()) {
      local::Reply& reply = *next;
      if (const auto* failure = std::get_if<local::Failure>(&reply)) throw link_.error_of(*failure);
      if (!std::holds_alternative<local::Notice>(reply)) return std::move(reply);
    }
    if (link_.lost() || monotonic_now() >= deadline_) {
      throw Error(RDZV_NO_DAEMON,
                  fmt::format("the local daemon at {} {}", printable(link_.path()),
                              link_.lost()
                                  ? "closed the connection. Did rdma-rendezvousd stop?"
                                  : "does not answer. Is rdma-rendezvousd stopped or overloaded?"));
    }
    link_.flush();
    pollfd socket{link_.fd(), link_.events()};
    poll_until(&socket, 1, deadline_);
    link_.read();
  }
}

}  // namespace rdzv
