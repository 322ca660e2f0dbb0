// The core's way in and out: it routes each handle's events to a handler, and collects the actions,
// log lines and counts that result.
#pragma once

#include <unordered_map>
#include <utility>
#include <vector>

#include "daemon/core/runtime/events.hpp"
#include "daemon/core/runtime/self.hpp"

namespace rdzv {

// Gets the events of one handle.
class Handler {
 public:
  virtual ~Handler() = default;
  virtual void on_connected() {}
  virtual void on_bytes(std::string_view /*bytes*/) {}
  virtual void on_drained() {}
  virtual void on_closed(const Fault& /*fault*/) {}
  virtual void on_accepted(Handle /*handle*/, const Address& /*from*/) {}
  virtual void on_resolved(const event::Resolved& /*answer*/) {}
  virtual void on_computed() {}
};

class Io {
 public:
  explicit Io(const Self& self);
  ~Io();

  Handle new_handle() { return last_handle_ += 2; }
  // Passes over the events that concern no handle of the core's.
  void route(const Event& event);

  void perform(Action&& action);
  void log(LogLevel level, std::string_view topic, std::string text);
  std::vector<Action> take_actions();

  Metrics& metrics() { return metrics_; }
  void count_refusal(std::string_view cause) { count(metrics_.refusals, cause); }
  void count_failure(rdzv_code code) { count(metrics_.failures, code_name(code)); }
  void count_success(Operation operation, Duration latency);

 private:
  friend class OwnedHandle;

  static void count(std::vector<Count>& counts, std::string_view label);

  const Self& self_;
  Handle last_handle_ = 0;
  std::unordered_map<Handle, Handler*> handlers_;
  std::vector<Action> actions_;
  Metrics metrics_;
};

// Routes a handle's events to a handler, and closes the handle.
class OwnedHandle {
 public:
  OwnedHandle(Io& io, Handler& handler) : io_(io), handler_(handler) {}
  OwnedHandle(const OwnedHandle&) = delete;
  ~OwnedHandle();

  // Closes the one before. Returns `handle`.
  Handle open(Handle handle);
  Handle open() { return open(io_.new_handle()); }
  void send(Rope bytes);
  void close();
  // Closes a listener, but still takes the connections that it had queued.
  void close_listener();
  Handle handle() const { return handle_; }
  bool is_open() const { return handle_ != 0; }

 private:
  Io& io_;
  Handler& handler_;
  Handle handle_ = 0;
  Handle draining_ = 0;
};

// Work on another thread. `done` is called from an event, unless this is destroyed first.
class Computation : Handler {
 public:
  Computation(Io& io, Uid uid, std::function<void()> work, std::function<void()> done);

 private:
  void on_computed() override;

  OwnedHandle handle_;
  std::function<void()> done_;
};

}  // namespace rdzv
