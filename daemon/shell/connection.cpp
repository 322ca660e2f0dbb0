#include "daemon/shell/connection.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <utility>

#include "daemon/shell/tcp.hpp"

namespace rdzv {
namespace {

constexpr Duration kLingerPatience = 10s;
// No event tells that the peer has taken the last byte.
constexpr Duration kLingerCheck = 50ms;
constexpr Duration kPinnedCheck = 2s;
// Enough to empty a socket's buffer, without following a peer that goes on sending.
constexpr int kLastReads = 64;

}  // namespace

Connection::Connection(Setup setup)
    : loop_(setup.loop),
      owner_(setup.owner),
      handle_(setup.handle),
      slot_(std::move(setup.slot)),
      socket_(loop_, std::move(setup.socket), [this](Readiness ready) { on_ready(ready); }) {}

void Connection::send(Rope bytes, SharedFile file) {
  if (!open()) return;
  queue_.push(std::move(bytes), std::move(file));
  attend();
}

void Connection::close() {
  if (!open()) return;
  state_ = State::kClosing;
  attend();
}

void Connection::fail(Fault fault) {
  if (finished()) return;
  const bool tell = open();
  state_ = State::kFailed;
  queue_ = {};
  attend();
  if (tell) owner_.deliver(event::Closed{handle_, std::move(fault)});
}

void Connection::end(Fault fault) {
  for (int reads = 0; reads < kLastReads && open() && read();) reads++;
  fail(std::move(fault));
}

bool Connection::read() {
  const std::span<char> buffer = owner_.read_buffer();
  const ssize_t count = recv(socket(), buffer.data(), buffer.size(), 0);
  if (count > 0) {
    if (open()) on_bytes({buffer.data(), static_cast<size_t>(count)});
    return true;
  }
  const int error = count == 0 ? 0 : errno;
  if (error == EAGAIN || error == EINTR) return false;
  heard_end_ = true;
  if (open() || error != 0) fail(tcp::connection_fault(error));
  attend();
  return false;
}

void Connection::on_ready(Readiness ready) {
  if (ready.read) read();
  if (ready.write) attend();
}

void Connection::attend() {
  if (!std::exchange(attended_, true)) owner_.attend(*this);
}

void Connection::write() {
  if (state_ != State::kOpen && state_ != State::kClosing) return;
  if (const int error = write_queued()) end(tcp::connection_fault(error));
}

void Connection::settle() {
  if (open() && !socket_.want(interest())) fail(tcp::connection_fault(ENOMEM));
  if (!open()) linger();
  attended_ = false;
}

void Connection::linger() {
  const Time now = monotonic_now();
  if (state_ == State::kClosing && (backlog() > 0 || must_linger())) {
    if (const size_t left = backlog() + unreceived(); left != left_at_progress_) {
      left_at_progress_ = left;
      progress_time_ = now;
    }
    if (now - progress_time_ >= kLingerPatience) fail({});
  } else {
    fail({});
  }
  const bool flushing = state_ == State::kClosing;
  if (!flushing && !pinned()) {
    state_ = State::kFinished;
    return;
  }
  if (backlog() == 0 && !std::exchange(sent_end_, true)) shutdown(socket(), SHUT_WR);
  // Reading goes on, because bytes left unread would turn the close into a reset.
  socket_.want({.read = !heard_end_, .write = flushing && backlog() > 0});
  if (!linger_timer_) linger_timer_.emplace(loop_, [this] { attend(); });
  linger_timer_->set(flushing ? kLingerCheck : kPinnedCheck);
}

size_t Connection::unreceived() const {
  int count = 0;
  return ioctl(socket(), SIOCOUTQ, &count) == 0 ? count : 0;
}

}  // namespace rdzv
