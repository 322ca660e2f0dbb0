// The usage of ranks and servers around each timed job, as lines for benchmark/accounting.py.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "tests/bench/drivers/usage.hpp"

namespace rdzv::bench {

class Accounting {
 public:
  // Null unless RDZV_BENCH_ACCOUNT is set. The first server is the root. Call this before forking
  // the ranks.
  static std::unique_ptr<Accounting> if_wanted(const std::vector<pid_t>& servers);

  explicit Accounting(const std::vector<pid_t>& servers);

  // Every rank calls these three, in each job.
  void prepare();
  void count(const std::function<void()>& body);
  void report();

  // One rank calls these, while the others sleep.
  void before_job() const;
  void after_job() const;

 private:
  UsageCounter root_;
  UsageCounter servers_;
  std::optional<UsageCounter> own_;
  Usage used_;
  uint32_t job_ = 0;
};

}  // namespace rdzv::bench
