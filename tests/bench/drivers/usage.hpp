// What a process asks of the kernel, counted with perf events. It needs root, and tracefs mounted.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "common/fd.hpp"

namespace rdzv::bench {

// In the order in which benchmark/accounting.py reads them.
struct Usage {
  uint64_t system_calls = 0;
  uint64_t wakeups = 0;   // one for each time that it slept
  uint64_t switches = 0;  // of context: those, and preemptions
  uint64_t local_writes = 0;
  uint64_t link_writes = 0;
  uint64_t cpu_nanoseconds = 0;

  Usage operator-(const Usage& earlier) const;
  // As "usage LABEL JOB NUMBER...".
  void print(const char* label, uint32_t job) const;
};

class UsageCounter {
 public:
  // Counts all the threads of these processes, and those that they start.
  explicit UsageCounter(const std::vector<pid_t>& processes);

  // Makes one system call for each thread that there was at the start.
  Usage read() const;

 private:
  std::vector<std::vector<Fd>> threads_;  // a group of events for each
};

}  // namespace rdzv::bench
