#include "daemon/shell/workers.hpp"

#include <fcntl.h>

#include <array>
#include <cerrno>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "common/text.hpp"

namespace rdzv {

Workers::Workers(Loop& loop, std::function<void(const event::Computed&)> done)
    : done_(std::move(done)) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw std::runtime_error("cannot make a pipe: " + errno_text(errno));
  }
  finished_out_.reset(ends[0]);
  finished_in_.reset(ends[1]);
  watch_ = std::make_unique<Watch>(loop, ends[0], [this](Readiness /*ready*/) { collect(); });
  watch_->want({.read = true});
}

Workers::~Workers() {
  for (auto& [uid, user] : users_) {
    if (user.thread.joinable()) user.thread.join();
  }
}

void Workers::run(action::Compute computation) {
  User& user = users_[computation.uid];
  const auto queued = user.queue.insert(user.queue.end(), std::move(computation));
  waiting_[queued->handle] = queued;
  if (user.queue.size() == 1) start(user);
}

void Workers::cancel(Handle handle) {
  const auto entry = waiting_.extract(handle);
  if (entry) users_.at(entry.mapped()->uid).queue.erase(entry.mapped());
}

void Workers::start(User& user) {
  const action::Compute& first = user.queue.front();
  waiting_.erase(first.handle);
  const auto work = [&first, pipe = finished_in_.get()] {
    first.work();
    while (write(pipe, &first.uid, sizeof first.uid) < 0 && errno == EINTR) continue;
  };
  try {
    user.thread = std::thread(work);
  } catch (const std::system_error& /*no_thread*/) {
    work();
  }
}

void Workers::collect() {
  Uid uid = 0;
  if (read(finished_out_.get(), &uid, sizeof uid) != sizeof uid) return;
  User& user = users_.at(uid);
  if (user.thread.joinable()) user.thread.join();
  const Handle handle = user.queue.front().handle;
  user.queue.pop_front();
  if (user.queue.empty()) {
    users_.erase(uid);
  } else {
    start(user);
  }
  done_({handle});
}

}  // namespace rdzv
