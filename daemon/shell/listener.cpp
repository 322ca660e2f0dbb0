#include "daemon/shell/listener.hpp"

#include <cerrno>
#include <climits>

#include "common/text.hpp"
#include "daemon/shell/tcp.hpp"

namespace rdzv {
namespace {

// So that a flood of connections leaves time for those that exist.
constexpr int kAcceptsPerTurn = 512;
constexpr Duration kRest = 100ms;

}  // namespace

Listener::Listener(Loop& loop, Log& log, Fd socket, Accepted accepted)
    : log_(log),
      socket_(std::move(socket)),
      accepted_(std::move(accepted)),
      watch_(loop, socket_.get(), [this](Readiness /*ready*/) { accept_up_to(kAcceptsPerTurn); }),
      rest_(loop, [this] { resume(); }) {
  resume();
}

void Listener::drain() {
  tcp::ignore_new_diallers(socket_.get());
  accept_up_to(USHRT_MAX);
}

void Listener::resume() {
  if (!watch_.want({.read = true})) rest_.set(kRest);
}

void Listener::accept_up_to(int count) {
  while (count-- > 0) {
    sockaddr_storage storage{};
    socklen_t size = sizeof storage;
    auto* from = reinterpret_cast<sockaddr*>(&storage);
    Fd connection(accept4(socket_.get(), from, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (connection) {
      accepted_(std::move(connection), Address::from_sockaddr(from).value_or(Address()));
    } else if (errno == EAGAIN) {
      return;
    } else if (errno != ECONNABORTED && errno != EINTR) {
      log_.write(LogLevel::kWarning, "accept", "cannot accept connections: " + errno_text(errno));
      watch_.want({});
      return rest_.set(kRest);
    }
  }
}

}  // namespace rdzv
