// Looks names up, each on a thread of its own. getaddrinfo cannot be cancelled, so the threads are
// detached: one that is stuck delays neither other names nor the daemon's exit. A user's names
// may hold a quarter of the threads.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "daemon/core/runtime/events.hpp"
#include "daemon/shell/loop.hpp"

namespace rdzv {

class Resolver {
 public:
  // `answer` is called from the loop, never from resolve(). Throws std::runtime_error.
  Resolver(Loop& loop, size_t most_threads, std::function<void(const event::Resolved&)> answer);

  void resolve(const action::Resolve& request);
  void cancel(Handle handle) { waiting_.erase(handle); }

 private:
  struct Mailbox;

  // Unless it is being looked up already, or there is no thread for that user.
  void start(Uid uid, const std::string& host);
  void collect();

  size_t most_threads_;
  std::function<void(const event::Resolved&)> answer_;
  std::map<Handle, action::Resolve> waiting_;  // so the oldest first
  std::map<std::string, Uid> running_;
  std::map<Uid, size_t> threads_;
  std::shared_ptr<Mailbox> mailbox_;
  Watch watch_;
};

}  // namespace rdzv
