// A link to the daemon, with the means to wait for it.
#pragma once

#include <cerrno>

#include "client/library/wakeup.hpp"
#include "client/link/daemon_link.hpp"
#include "common/text.hpp"

namespace rdzv {

class PolledLink : public DaemonLink {
 public:
  using DaemonLink::DaemonLink;

  void close() override {
    wakeup.watch({});
    DaemonLink::close();
  }

  // The socket, if it is open, and that time.
  Interest interest(std::optional<Time> time) const { return {fd(), events(), time}; }
  // Sets what makes the wakeup's descriptor readable. Throws Error.
  void watch(const Interest& interest) {
    if (wakeup.watch(interest)) return;
    const char* const remedy = errno == ENOSPC ? "; raise fs.epoll.max_user_watches" : "";
    throw Error(RDZV_IO, "cannot watch the daemon's socket: " + errno_text(errno) + remedy);
  }

  Wakeup wakeup;
};

}  // namespace rdzv
