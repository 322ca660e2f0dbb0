// The release gate, which is the same for every system and part of none: a shared page, a futex
// and the monotonic clock. Ranks sleep until one instant, and a sample is the time from that
// instant until the last of them is done. Ranks that are done sleep, so that checking results and
// tearing down take no processor from slower ones.
#pragma once

#include <cstdint>
#include <ctime>
#include <functional>

#include "tests/bench/drivers/accounting.hpp"

namespace rdzv::bench {

class Gate {
 public:
  // RDZV_BENCH_SERVERS lists the pids of any servers that the driver has not started.
  explicit Gate(uint32_t ranks, std::vector<pid_t> servers = {});
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate();

  // Every rank calls this. One prints "sample MILLISECONDS LATE BUSIEST". LATE counts the ranks
  // that were not yet asleep at the release, and BUSIEST is the most processor time of any server.
  void time(const std::function<void()>& body);

  // For a library that only sends while it is being called, and would else starve slower ranks.
  void while_waiting(std::function<void()> progress) { progress_ = std::move(progress); }

 private:
  struct Page;

  // Returns once every rank has called it. The last to come runs `by_last` first.
  void meet(const std::function<void()>& by_last);

  uint32_t ranks_;
  std::vector<clockid_t> server_clocks_;
  std::unique_ptr<Accounting> accounting_;
  Page* page_ = nullptr;
  std::function<void()> progress_;
};

}  // namespace rdzv::bench
