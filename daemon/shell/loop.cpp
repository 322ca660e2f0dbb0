#include "daemon/shell/loop.hpp"

#include <fmt/core.h>
#include <uv.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace rdzv {

struct LoopHandle {
  union {
    uv_handle_t any;
    uv_poll_t poll;
    uv_stream_t stream;
    uv_tcp_t tcp;
    uv_timer_t timer;
    uv_signal_t signal;
    uv_prepare_t prepare;
  };
  std::function<void()> callback;
};

namespace {

void require(int status) {
  if (status == 0) return;
  throw std::runtime_error(fmt::format("cannot set up the event loop: {}", uv_strerror(status)));
}

// `init` gets the new handle, and returns libuv's status.
template <class Init>
OwnedLoopHandle make_handle(std::function<void()> callback, Init init) {
  auto handle = std::make_unique<LoopHandle>();
  require(init(*handle));
  handle->any.data = handle.get();
  handle->callback = std::move(callback);
  return OwnedLoopHandle(handle.release());
}

template <class Handle, class... Ignored>
void call_back(Handle* handle, Ignored... /*ignored*/) noexcept {
  static_cast<LoopHandle*>(handle->data)->callback();
}

}  // namespace

void CloseLoopHandle::operator()(LoopHandle* handle) const {
  handle->any.data = handle;
  uv_close(&handle->any, [](uv_handle_t* any) { delete static_cast<LoopHandle*>(any->data); });
}

Loop::Loop() : loop_(std::make_unique<uv_loop_t>()) { require(uv_loop_init(raw())); }

Loop::~Loop() {
  uv_run(raw(), UV_RUN_NOWAIT);  // for the close callbacks
  uv_loop_close(raw());
}

void Loop::run(std::function<void()> before_wait) {
  const OwnedLoopHandle hook = make_handle(std::move(before_wait), [&](LoopHandle& handle) {
    return uv_prepare_init(raw(), &handle.prepare);
  });
  require(uv_prepare_start(&hook->prepare, call_back));
  uv_run(raw(), UV_RUN_DEFAULT);
}

void Loop::stop() { uv_stop(raw()); }

Watch::Watch(Loop& loop, int fd, std::function<void(Readiness)> ready)
    : loop_(loop), fd_(fd), ready_(std::move(ready)) {}

bool Watch::want(Readiness wanted) {
  if (wanted == wanted_) return true;
  if (!handle_) {
    auto handle = std::make_unique<LoopHandle>();
    if (uv_poll_init(loop_.raw(), &handle->poll, fd_) != 0) return false;
    handle->any.data = this;
    handle_.reset(handle.release());
  }
  wanted_ = wanted;
  const auto polled = [](uv_poll_t* poll, int status, int events) noexcept {
    Watch& self = *static_cast<Watch*>(poll->data);
    Readiness ready{(events & UV_READABLE) != 0, (events & UV_WRITABLE) != 0};
    if (status < 0) {  // libuv has stopped the watch, though there may be more to read
      ready = std::exchange(self.wanted_, {});
      self.want(ready);
    }
    self.ready_(ready);
  };
  const int events = (wanted.read ? UV_READABLE : 0) | (wanted.write ? UV_WRITABLE : 0);
  return uv_poll_start(&handle_->poll, events, polled) == 0;
}

WatchedSocket::WatchedSocket(Loop& loop, Fd socket, std::function<void(Readiness)> ready)
    : loop_(loop), fd_(socket.get()), socket_(std::move(socket)), ready_(std::move(ready)) {}

bool WatchedSocket::want(Readiness wanted) {
  if (wanted.write && !watch_) {
    if (stream_) uv_read_stop(&stream_->stream);
    watch_.emplace(loop_, fd_, ready_);
  }
  if (watch_) return watch_->want(wanted);
  if (wanted.read == reading_) return true;
  if (!stream_) {
    stream_ =
        make_handle([this] { ready_({.read = true}); },
                    [&](LoopHandle& handle) { return uv_tcp_init(loop_.raw(), &handle.tcp); });
  }
  if (socket_) {
    if (uv_tcp_open(&stream_->tcp, fd_) != 0) return false;
    socket_.release();
  }
  reading_ = wanted.read;
  if (!reading_) return uv_read_stop(&stream_->stream) == 0;
  // Given no buffer, libuv reads nothing, and calls back with UV_ENOBUFS.
  const auto no_buffer = [](uv_handle_t*, size_t, uv_buf_t* buffer) { *buffer = {}; };
  return uv_read_start(&stream_->stream, no_buffer, call_back) == 0;
}

LoopTimer::LoopTimer(Loop& loop, std::function<void()> ring)
    : handle_(make_handle(std::move(ring), [&](LoopHandle& handle) {
        return uv_timer_init(loop.raw(), &handle.timer);
      })) {}

void LoopTimer::set(Duration delay) {
  uv_update_time(handle_->any.loop);
  uv_timer_start(&handle_->timer, call_back, std::max<int64_t>(to_ms(delay), 0), 0);
}

void LoopTimer::cancel() { uv_timer_stop(&handle_->timer); }

bool LoopTimer::pending() const { return uv_is_active(&handle_->any) != 0; }

SignalWatch::SignalWatch(Loop& loop, int signal, std::function<void()> caught)
    : handle_(make_handle(std::move(caught), [&](LoopHandle& handle) {
        return uv_signal_init(loop.raw(), &handle.signal);
      })) {
  require(uv_signal_start(&handle_->signal, call_back, signal));
}

}  // namespace rdzv
