#include "daemon/core/runtime/io.hpp"

#include <algorithm>
#include <utility>

#include "common/overloaded.hpp"

namespace rdzv {

Io::Io(const Self& self) : self_(self) { metrics_.latency.resize(kLatencyBounds.size() + 1); }

// These are not inline, because every file that asks for an action would compile them again.
Io::~Io() = default;
void Io::perform(Action&& action) { actions_.push_back(std::move(action)); }
std::vector<Action> Io::take_actions() { return std::exchange(actions_, {}); }

void Io::route(const Event& event) {
  const auto to = [&](Handle handle, auto deliver) {
    const auto found = handlers_.find(handle);
    if (found == handlers_.end()) return false;
    deliver(*found->second);
    return true;
  };
  std::visit(
      Overloaded{
          [&](const event::Accepted& e) {
            if (to(e.listener, [&](Handler& h) { h.on_accepted(e.handle, e.from); })) return;
            perform(action::Close{e.handle});
          },
          [&](const event::Connected& e) { to(e.handle, [](Handler& h) { h.on_connected(); }); },
          [&](const event::Received& e) { to(e.handle, [&](Handler& h) { h.on_bytes(e.bytes); }); },
          [&](const event::Drained& e) { to(e.handle, [](Handler& h) { h.on_drained(); }); },
          [&](const event::Closed& e) { to(e.handle, [&](Handler& h) { h.on_closed(e.fault); }); },
          [&](const event::Resolved& e) { to(e.handle, [&](Handler& h) { h.on_resolved(e); }); },
          [&](const event::Computed& e) { to(e.handle, [](Handler& h) { h.on_computed(); }); },
          [](const auto& /*other*/) {}},
      event);
}

void Io::log(LogLevel level, std::string_view topic, std::string text) {
  if (level <= self_.settings.log_level) perform(action::Log{level, topic, std::move(text)});
}

void Io::count_success(Operation operation, Duration latency) {
  if (is_exchange(operation)) operation = Operation::kExchange;
  count(metrics_.calls, operation == Operation::kEach ? "each" : operation_name(operation));
  metrics_.latency[std::lower_bound(kLatencyBounds.begin(), kLatencyBounds.end(), latency) -
                   kLatencyBounds.begin()]++;
  metrics_.latency_sum_us += latency.count();
}

void Io::count(std::vector<Count>& counts, std::string_view label) {
  for (Count& known : counts) {
    if (known.label != label) continue;
    known.value++;
    return;
  }
  counts.push_back({std::string(label), 1});
}

OwnedHandle::~OwnedHandle() {
  close();
  io_.handlers_.erase(draining_);
}

void OwnedHandle::close_listener() {
  if (handle_ == 0) return;
  io_.handlers_.erase(draining_);
  draining_ = std::exchange(handle_, 0);
  io_.perform(action::Close{draining_});
}

Handle OwnedHandle::open(Handle handle) {
  close();
  io_.handlers_[handle] = &handler_;
  return handle_ = handle;
}

void OwnedHandle::send(Rope bytes) {
  if (handle_ != 0) io_.perform(action::Send{handle_, std::move(bytes)});
}

void OwnedHandle::close() {
  if (handle_ == 0) return;
  io_.handlers_.erase(handle_);
  io_.perform(action::Close{std::exchange(handle_, 0)});
}

Computation::Computation(Io& io, Uid uid, std::function<void()> work, std::function<void()> done)
    : handle_(io, *this), done_(std::move(done)) {
  io.perform(action::Compute{handle_.open(), uid, std::move(work)});
}

void Computation::on_computed() {
  handle_.close();
  std::exchange(done_, nullptr)();  // which may destroy this
}

}  // namespace rdzv
