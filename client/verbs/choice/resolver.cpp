#include "client/verbs/choice/resolver.hpp"

#include <cerrno>

#include "client/verbs/threads.hpp"

namespace rdzv::verbs {
namespace {

constexpr size_t kMostThreads = 512;
constexpr Duration kStuck = 3ms;

}  // namespace

std::shared_ptr<Resolver::Request> Resolver::add(ibv_pd* pd, const ibv_ah_attr& address) {
  auto request = std::make_shared<Request>();
  request->pd = pd;
  request->address = address;
  const std::lock_guard lock(mutex_);
  waiting_.push_back(request);
  return request;
}

void Resolver::tend() {
  std::unique_lock lock(mutex_);
  if (working_ == 0) join();
  if (waiting_.empty() || (working_ != 0 && monotonic_now() < last_progress_ + kStuck)) return;
  last_progress_ = monotonic_now();
  const size_t more =
      std::min({std::max<size_t>(working_, 1), waiting_.size(), kMostThreads - working_});
  threads_.reserve(threads_.size() + more);
  for (size_t i = 0; i < more; i++) {
    std::thread thread = start_thread([this] { work(); });
    if (!thread.joinable()) break;
    threads_.push_back(std::move(thread));
    working_++;
  }
  if (working_ != 0) return;
  working_++;
  lock.unlock();
  work();
}

void Resolver::work() {
  std::unique_lock lock(mutex_);
  while (!waiting_.empty()) {
    const std::shared_ptr<Request> request = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    request->handle.reset(ibv_create_ah(request->pd, &request->address));
    request->error = request->handle ? 0 : errno;
    request->done = true;
    lock.lock();
    last_progress_ = monotonic_now();
  }
  working_--;
}

void Resolver::join() {
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

void Resolver::stop() {
  {
    const std::lock_guard lock(mutex_);
    for (const std::shared_ptr<Request>& request : waiting_) {
      request->error = ECANCELED;
      request->done = true;
    }
    waiting_.clear();
  }
  join();
}

}  // namespace rdzv::verbs
