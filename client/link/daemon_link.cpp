#include "client/link/daemon_link.hpp"

#include <fmt/core.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstring>

#include "common/text.hpp"

namespace rdzv {
namespace {

constexpr Duration kConnectPatience = 2s;
constexpr Duration kLongestPause = 50ms;
constexpr size_t kReadSize = 64 << 10;
constexpr size_t kLongestPath = sizeof(sockaddr_un::sun_path) - 1;

}  // namespace

DaemonLink::DaemonLink(std::string path) : path_(std::move(path)), input_(new char[kReadSize]) {
  if (path_.size() > kLongestPath) {
    throw Error(RDZV_INVALID_ARGUMENT,
                fmt::format("the socket path {} is too long: it has {} bytes, and Linux allows {}",
                            quote(path_), path_.size(), kLongestPath));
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
  Fd attempt(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!attempt) throw Error(RDZV_IO, "cannot make a socket: " + errno_text(errno));
  sockaddr_un address{.sun_family = AF_UNIX};
  path_.copy(address.sun_path, kLongestPath);
  // A Unix socket connects at once or not at all; EAGAIN means that the backlog is full.
  if (::connect(attempt.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    return errno;
  }
  socket_ = std::move(attempt);
  return 0;
}

Error DaemonLink::unreachable(int cause) const {
  const std::string what = "cannot reach the local daemon at " + printable(path_);
  if (cause == EACCES || cause == EPERM) {
    return {RDZV_DENIED,
            fmt::format("{}: {}. Check the permissions of the socket and its directories", what,
                        errno_text(cause))};
  }
  if (cause == EAGAIN) {
    return {RDZV_NO_DAEMON,
            what + ": it accepts no more connections. Is rdma-rendezvousd stopped or overloaded?"};
  }
  return {RDZV_NO_DAEMON,
          fmt::format("{}: {}. Is rdma-rendezvousd running? Start it with `systemctl start "
                      "rdma-rendezvousd`. With no root, launch each rank through `rdma-rendezvous "
                      "exec --private --`, or use `rdma-rendezvous run` for a job on one host",
                      what, errno_text(cause))};
}

Error DaemonLink::malformed(std::string_view cause) const {
  return {RDZV_NO_DAEMON,
          fmt::format("cannot understand the daemon at {}: {}. Is that rdma-rendezvousd's socket?",
                      printable(path_), cause)};
}

Error DaemonLink::error_of(const local::Failure& failure) const {
  return failure.error.code > RDZV_PENDING ? failure.error : malformed("a failure has no cause");
}

void DaemonLink::close() {
  if (socket_) shutdown(socket_.get(), SHUT_RDWR);
  socket_.reset();
  memfd_.reset();
  has_spoken_ = lost_ = write_failed_ = false;
  output_.clear();
  frames_ = {};
  replies_.clear();
}

short DaemonLink::events() const { return output_.empty() ? POLLIN : POLLIN | POLLOUT; }

void DaemonLink::queue(const local::Request& request) {
  if (!std::exchange(has_spoken_, true)) queue(local::Hello{});
  for (Bytes& piece : local::encode(request).pieces()) output_.push_back(std::move(piece));
}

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
  try {
    std::string_view input(input_.get(), count);
    while (const std::optional<Bytes> body = frames_.read(input, UINT32_MAX)) {
      if (auto reply = local::decode_reply(*body)) replies_.push_back(std::move(*reply));
    }
  } catch (const ParseError& cause) {
    throw malformed(cause.what());
  }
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

std::optional<local::Reply> DaemonLink::next(local::RequestId id, bool only_answers) {
  while (!replies_.empty()) {
    local::Reply reply = std::move(replies_.front());
    replies_.pop_front();
    const auto* answer = std::get_if<local::Answer>(&reply);
    if (answer == nullptr && !only_answers) return reply;
    if (answer == nullptr || answer->id != id) continue;
    try {
      if (std::optional<local::Reply> inner = local::unwrap(*answer)) return inner;
    } catch (const ParseError& cause) {
      throw malformed(cause.what());
    }
  }
  return std::nullopt;
}

std::optional<local::Reply> DaemonLink::next_as_sent() {
  if (replies_.empty()) return std::nullopt;
  local::Reply reply = std::move(replies_.front());
  replies_.pop_front();
  return reply;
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
