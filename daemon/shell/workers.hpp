// Runs the core's computations, each on a thread. A user's take turns, so one user occupies one
// processor at most, and waits for nobody else's.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <thread>

#include "common/fd.hpp"
#include "daemon/core/runtime/events.hpp"
#include "daemon/shell/loop.hpp"

namespace rdzv {

class Workers {
 public:
  // `done` is called from the loop. Throws std::runtime_error.
  Workers(Loop& loop, std::function<void(const event::Computed&)> done);
  ~Workers();

  void run(action::Compute computation);
  // One that has begun runs to its end.
  void cancel(Handle handle);

 private:
  struct User {
    std::list<action::Compute> queue;  // the first is running
    std::thread thread;
  };

  void start(User& user);
  void collect();

  std::function<void(const event::Computed&)> done_;
  std::map<Uid, User> users_;
  std::map<Handle, std::list<action::Compute>::iterator> waiting_;
  Fd finished_in_;  // a pipe, which takes the uid of each thread that is through
  Fd finished_out_;
  std::unique_ptr<Watch> watch_;
};

}  // namespace rdzv
