#include "client/link/daemon_link.hpp"

#include <fmt/core.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstring>
#include <utility>

#include "client/link/farewells.hpp"
#include "common/text.hpp"

namespace rdzv {
namespace {

constexpr Duration kConnectPatience = 2s;
constexpr Duration kLongestPause = 50ms;
constexpr size_t kReadSize = 64 << 10;
constexpr size_t kLongestPath = sizeof(sockaddr_un::sun_path) - 1;

}  // namespace

DaemonLink::DaemonLink(std::string socket)
    : LocalLink(std::move(socket)), input_(new char[kReadSize]) {
  if (path().size() > kLongestPath) {
    throw Error(RDZV_INVALID_ARGUMENT,
                fmt::format("the socket path {} is too long: it has {} bytes, and Linux allows {}",
                            quote(path()), path().size(), kLongestPath));
  }
}

void DaemonLink::connect() {
  const Time deadline = monotonic_now() + kConnectPatience;
  for (Duration pause = 1ms;; pause = std::min(pause * 2, kLongestPause)) {
    const int cause = try_connect();
    if (cause == 0) return;
    const Time now = monotonic_now();
    if (now >= deadline) throw unreachable(cause);
    poll_until(nullptr, 0, std::min(now + pause, deadline));
  }
}

int DaemonLink::try_connect() {
  if (const int cause = open_socket()) return cause;
  pay_farewells(path(), [this](const Farewell& farewell) {
    DaemonLink other(path());
    if (other.open_socket() != 0) return false;
    other.output_ = farewell;
    other.flush();
    return !other.write_failed();
  });
  return 0;
}

void DaemonLink::postpone_output() { owe_farewell(path(), std::exchange(output_, {})); }

int DaemonLink::open_socket() {
  Fd attempt(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!attempt) throw Error(RDZV_IO, "cannot make a socket: " + errno_text(errno));
  sockaddr_un address{.sun_family = AF_UNIX};
  path().copy(address.sun_path, kLongestPath);
  // A Unix socket connects at once or not at all; EAGAIN means that the backlog is full.
  if (::connect(attempt.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    return errno;
  }
  socket_ = std::move(attempt);
  return 0;
}

void DaemonLink::close() {
  if (socket_) shutdown(socket_.get(), SHUT_RDWR);
  socket_.reset();
  memfd_.reset();
  LocalLink::close();
}

short DaemonLink::events() const { return output_.empty() ? POLLIN : POLLIN | POLLOUT; }

void DaemonLink::flush() {
  while (!output_.empty()) {
    std::array<iovec, 64> pieces;
    msghdr message{};
    message.msg_iov = pieces.data();
    message.msg_iovlen = std::min(pieces.size(), output_.size());
    for (size_t i = 0; i < message.msg_iovlen; i++) {
      pieces[i] = {const_cast<char*>(output_[i].view().data()), output_[i].size()};
    }
    const ssize_t sent = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
    if (sent >= 0) {
      consume_output(sent);
    } else if (errno == EAGAIN) {
      return;
    } else if (errno != EINTR) {
      // Makes sure that read() comes to an end, after whatever the daemon has already said.
      shutdown(socket_.get(), SHUT_RDWR);
      output_.clear();
      write_failed_ = true;
    }
  }
}

void DaemonLink::consume_output(size_t count) {
  for (; count > 0 && count >= output_.front().size(); output_.pop_front()) {
    count -= output_.front().size();
  }
  if (count > 0) output_.front() = output_.front().slice(count);
}

bool DaemonLink::read() {
  iovec buffer{input_.get(), kReadSize};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{};
  message.msg_iov = &buffer;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  const ssize_t count = recvmsg(socket_.get(), &message, MSG_CMSG_CLOEXEC);
  if (count <= 0) {
    lost_ = count == 0 || (errno != EAGAIN && errno != EINTR);
    return false;
  }
  keep_descriptors(message);
  take_input({input_.get(), static_cast<size_t>(count)});
  return true;
}

void DaemonLink::keep_descriptors(msghdr& message) {
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header != nullptr && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
    for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= header->cmsg_len; at += sizeof(int)) {
      int descriptor = -1;
      std::memcpy(&descriptor, CMSG_DATA(header) + at, sizeof descriptor);
      memfd_.reset(descriptor);
    }
  }
  if ((message.msg_flags & MSG_CTRUNC) != 0) {
    throw Error(RDZV_IO,
                "cannot receive the result: this process has no descriptor left. Raise ulimit -n");
  }
}

ResultBuffer DaemonLink::open_result(const local::Result& result) {
  const Fd memfd = std::move(memfd_);
  try {
    return result.table.size() > 0 ? ResultBuffer(result.table) : ResultBuffer(memfd);
  } catch (const ParseError& cause) {
    throw malformed(cause.what());
  }
}

void poll_until(pollfd* watched, size_t count, Time until) {
  const auto wait = std::clamp<int64_t>(to_ms(until - monotonic_now()), 0, INT_MAX);
  if (poll(watched, count, static_cast<int>(wait)) < 0 && errno != EINTR) {
    throw Error(RDZV_IO, "cannot wait for the local daemon: " + errno_text(errno));
  }
}

}  // namespace rdzv
