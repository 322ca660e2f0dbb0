// libuv, wrapped once. Each wrapper may be destroyed at any time but in its own callback, and is
// never called back afterwards. The loop must outlive them all.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "common/duration.hpp"
#include "common/fd.hpp"

struct uv_loop_s;

namespace rdzv {

class Loop {
 public:
  Loop();
  ~Loop();

  // Until stop(). Calls `before_wait` each time the loop is about to sleep.
  void run(std::function<void()> before_wait);
  void stop();
  uv_loop_s* raw() const { return loop_.get(); }

 private:
  std::unique_ptr<uv_loop_s> loop_;
};

// A libuv handle owns itself from here until its close callback.
struct LoopHandle;
struct CloseLoopHandle {
  void operator()(LoopHandle* handle) const;
};
using OwnedLoopHandle = std::unique_ptr<LoopHandle, CloseLoopHandle>;

struct Readiness {
  bool read = false;
  bool write = false;

  bool operator==(const Readiness&) const = default;
};

// Watches a descriptor, which must outlive it. An error on it shows as whatever was wanted.
class Watch {
 public:
  Watch(Loop& loop, int fd, std::function<void(Readiness)> ready);
  // Costs no system call unless it is a change. False if the kernel has no room for the watch.
  bool want(Readiness wanted);

 private:
  Loop& loop_;
  int fd_;
  std::function<void(Readiness)> ready_;
  Readiness wanted_;
  OwnedLoopHandle handle_;
};

// A stream socket, and a Watch on it that takes half the system calls until it is first wanted for
// writing. Most sockets never are.
class WatchedSocket {
 public:
  WatchedSocket(Loop& loop, Fd socket, std::function<void(Readiness)> ready);
  int get() const { return fd_; }
  bool want(Readiness wanted);

 private:
  Loop& loop_;
  int fd_;
  Fd socket_;               // until the stream has it
  OwnedLoopHandle stream_;  // only tells that there is something to read
  std::function<void(Readiness)> ready_;
  bool reading_ = false;
  std::optional<Watch> watch_;  // takes over from the stream
};

// Rings once for each set(), to the nearest millisecond.
class LoopTimer {
 public:
  LoopTimer(Loop& loop, std::function<void()> ring);
  void set(Duration delay);
  void cancel();
  bool pending() const;

 private:
  OwnedLoopHandle handle_;
};

class SignalWatch {
 public:
  SignalWatch(Loop& loop, int signal, std::function<void()> caught);

 private:
  OwnedLoopHandle handle_;
};

}  // namespace rdzv
