#include "tests/bench/drivers/accounting.hpp"

#include <unistd.h>

#include <cstdlib>
#include <thread>

namespace rdzv::bench {

std::unique_ptr<Accounting> Accounting::if_wanted(const std::vector<pid_t>& servers) {
  if (std::getenv("RDZV_BENCH_ACCOUNT") == nullptr) return nullptr;
  return std::make_unique<Accounting>(servers);
}

Accounting::Accounting(const std::vector<pid_t>& servers)
    : root_({servers.at(0)}), servers_(servers) {}

void Accounting::prepare() {
  if (!own_) own_.emplace(std::vector{getpid()});
}

void Accounting::count(const std::function<void()>& body) {
  const UsageCounter& own = own_.value();
  const Usage before = own.read();
  body();
  used_ = own.read() - before;
  used_.system_calls--;  // the second reading
}

void Accounting::report() { used_.print("rank", job_++); }

void Accounting::before_job() const {
  // The servers finish clearing the last job away, so that none of it counts for this one.
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  root_.read().print("root-before", job_);
  servers_.read().print("servers-before", job_);
}

void Accounting::after_job() const {
  root_.read().print("root-after", job_);
  servers_.read().print("servers-after", job_);
}

}  // namespace rdzv::bench
