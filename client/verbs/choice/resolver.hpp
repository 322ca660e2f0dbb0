// Makes address handles in the background. On RoCE the kernel blocks for a second on each address
// that does not answer, so threads are added while they are all stuck.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "client/verbs/device.hpp"

namespace rdzv::verbs {

class Resolver {
 public:
  struct Request {
    ibv_pd* pd;
    ibv_ah_attr address;
    std::atomic<bool> done = false;  // the other results may be read once it is set
    Owned<ibv_ah> handle;
    int error = 0;  // ECANCELED if it was not tried
  };

  Resolver() = default;
  Resolver(const Resolver&) = delete;
  Resolver& operator=(const Resolver&) = delete;
  ~Resolver() { stop(); }

  std::shared_ptr<Request> add(ibv_pd* pd, const ibv_ah_attr& address);
  // Starts threads if they are needed. Call it often while requests are open.
  void tend();
  // Cancels what has not begun, and waits for the rest.
  void stop();

 private:
  void work();
  void join();

  std::mutex mutex_;
  std::deque<std::shared_ptr<Request>> waiting_;
  size_t working_ = 0;
  Time last_progress_;
  std::vector<std::thread> threads_;  // only for the owner's thread
};

}  // namespace rdzv::verbs
