#include "client/verbs/threads.hpp"

#include <csignal>
#include <exception>
#include <vector>

namespace rdzv::verbs {

std::thread start_thread(std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread thread;
  try {
    thread = std::thread(std::move(body));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the caller does the work
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

void in_parallel(size_t count, const std::function<void(size_t)>& task) {
  std::vector<std::exception_ptr> failures(count);
  const auto run = [&](size_t index) {
    try {
      task(index);
    } catch (...) {
      failures[index] = std::current_exception();
    }
  };
  std::vector<std::thread> threads(count);
  for (size_t index = 1; index < count; index++) {
    threads[index] = start_thread([&run, index] { run(index); });
  }
  for (size_t index = 0; index < count; index++) {
    threads[index].joinable() ? threads[index].join() : run(index);
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace rdzv::verbs
