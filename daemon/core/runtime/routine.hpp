// Long work, written as one function that can pause: a C++ coroutine. Its owner calls resume() from
// a Task, and the routine pauses at Task::pace(), or at std::suspend_always to wait for input. It
// may co_await another Routine. Destroying it abandons the work wherever it has paused.
#pragma once

#include <coroutine>
#include <exception>
#include <utility>

namespace rdzv {

class Routine {
 public:
  struct promise_type;
  using Frame = std::coroutine_handle<promise_type>;

  struct promise_type {
    Routine get_return_object() { return Routine(Frame::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { error = std::current_exception(); }

    std::exception_ptr error;
    Frame inner;  // which it waits for
  };

  Routine() = default;
  Routine(Routine&& other) noexcept : frame_(std::exchange(other.frame_, {})) {}
  Routine& operator=(Routine&& other) noexcept {
    std::swap(frame_, other.frame_);
    return *this;
  }
  ~Routine() {
    if (frame_) frame_.destroy();
  }

  explicit operator bool() const { return static_cast<bool>(frame_); }

  // Runs until the next pause, and tells whether it has finished. Throws what the routine threw.
  bool resume() {
    if (!advance(frame_)) return false;
    await_resume();
    return true;
  }

  bool await_ready() { return advance(frame_); }
  void await_suspend(Frame outer) { outer.promise().inner = frame_; }
  void await_resume() {
    if (frame_.promise().error) std::rethrow_exception(frame_.promise().error);
  }

 private:
  explicit Routine(Frame frame) : frame_(frame) {}

  static bool advance(Frame frame) {
    Frame& inner = frame.promise().inner;
    if (inner && !advance(inner)) return false;
    inner = {};
    frame.resume();
    return frame.done();
  }

  Frame frame_;
};

}  // namespace rdzv
