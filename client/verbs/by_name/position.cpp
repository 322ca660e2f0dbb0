#include "client/verbs/by_name/position.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <mutex>

#include "client/launch/identity.hpp"

namespace rdzv::verbs {
namespace {

constexpr uint32_t kMostPositions = 4096;

std::optional<uint32_t> launchers_word() {
  const Launch launch = identify_launch(secure_getenv, read_process, {});
  const std::optional<uint32_t> position = launch.local_rank.number();
  const bool several = position.value_or(0) > 0 || launch.local_size.number().value_or(0) > 1;
  return several ? position : std::nullopt;
}

}  // namespace

// The name of an abstract socket is a lock that needs no file, and that no crash leaves behind.
Position::Position(const char* role) {
  if (const std::optional<uint32_t> told = launchers_word()) {
    value_ = *told;
    return;
  }
  holder_ = Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  for (uint32_t position = 0; position < kMostPositions; position++) {
    sockaddr_un address{.sun_family = AF_UNIX};
    const size_t length = fmt::format("rdma-rendezvous/{}/{}/{}", role, geteuid(), position)
                              .copy(address.sun_path + 1, sizeof address.sun_path - 1);
    if (bind(holder_.get(), reinterpret_cast<const sockaddr*>(&address),
             offsetof(sockaddr_un, sun_path) + 1 + length) == 0) {
      value_ = position;
      return;
    }
    if (errno != EADDRINUSE) return;
  }
}

std::shared_ptr<const Position> Position::of_listener() {
  return std::shared_ptr<const Position>(new Position("listener"));
}

std::shared_ptr<const Position> Position::of_dialer() {
  static std::mutex mutex;
  static std::weak_ptr<const Position> shared;
  static pid_t owner = 0;
  const std::lock_guard lock(mutex);
  std::shared_ptr<const Position> position = owner == getpid() ? shared.lock() : nullptr;
  if (!position) shared = position = std::shared_ptr<const Position>(new Position("dialer"));
  owner = getpid();
  return position;
}

}  // namespace rdzv::verbs
