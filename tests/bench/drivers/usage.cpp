#include "tests/bench/drivers/usage.hpp"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "tests/bench/drivers/process.hpp"

namespace rdzv::bench {
namespace {

struct Event {
  uint64_t Usage::*count;
  const char* tracepoint;  // or null for the processor time
  const char* filter;
};

// A task that is preempted has none of the low bits of prev_state. Family 1 is AF_UNIX, and
// protocol 6 is TCP.
constexpr std::array<Event, 6> kEvents{{
    {&Usage::system_calls, "raw_syscalls/sys_enter", nullptr},
    {&Usage::wakeups, "sched/sched_switch", "prev_state & 255"},
    {&Usage::switches, "sched/sched_switch", nullptr},
    {&Usage::local_writes, "sock/sock_send_length", "family == 1 && ret > 0"},
    {&Usage::link_writes, "sock/sock_send_length", "protocol == 6 && ret > 0"},
    {&Usage::cpu_nanoseconds, nullptr, nullptr},
}};

Fd open_event(const Event& event, pid_t thread, int leader) {
  perf_event_attr attributes{.type = PERF_TYPE_SOFTWARE,
                             .size = sizeof attributes,
                             .config = PERF_COUNT_SW_TASK_CLOCK,
                             .read_format = PERF_FORMAT_GROUP,
                             .disabled = leader < 0 ? 1U : 0U,
                             .inherit = 1};
  if (event.tracepoint != nullptr) {
    const std::string path = "/sys/kernel/tracing/events/" + std::string(event.tracepoint) + "/id";
    attributes.type = PERF_TYPE_TRACEPOINT;
    require_call(static_cast<bool>(std::ifstream(path) >> attributes.config), path.c_str());
  }
  Fd opened(static_cast<int>(syscall(SYS_perf_event_open, &attributes, thread, -1, leader, 0)));
  require_call(static_cast<bool>(opened), "perf_event_open");
  if (event.filter != nullptr) {
    require_call(ioctl(opened.get(), PERF_EVENT_IOC_SET_FILTER, event.filter) == 0, event.filter);
  }
  return opened;
}

}  // namespace

Usage Usage::operator-(const Usage& earlier) const {
  Usage difference;
  for (const Event& event : kEvents) {
    difference.*event.count = this->*event.count - earlier.*event.count;
  }
  return difference;
}

void Usage::print(const char* label, uint32_t job) const {
  std::string numbers;
  for (const Event& event : kEvents) numbers.append(" ").append(std::to_string(this->*event.count));
  dprintf(STDOUT_FILENO, "usage %s %u%s\n", label, job, numbers.c_str());
}

UsageCounter::UsageCounter(const std::vector<pid_t>& processes) {
  for (const pid_t process : processes) {
    const std::string tasks = "/proc/" + std::to_string(process) + "/task";
    for (const auto& task : std::filesystem::directory_iterator(tasks)) {
      const pid_t thread = std::stoi(task.path().filename());
      std::vector<Fd>& group = threads_.emplace_back();
      for (const Event& event : kEvents) {
        group.push_back(open_event(event, thread, group.empty() ? -1 : group[0].get()));
      }
      require_call(ioctl(group[0].get(), PERF_EVENT_IOC_ENABLE, 0) == 0, "enabling perf events");
    }
  }
}

Usage UsageCounter::read() const {
  Usage sum;
  for (const std::vector<Fd>& group : threads_) {
    std::array<uint64_t, 1 + kEvents.size()> values{};  // their number comes first
    require_call(::read(group[0].get(), values.data(), sizeof values) == sizeof values, "read");
    for (size_t i = 0; i < kEvents.size(); i++) sum.*kEvents[i].count += values[1 + i];
  }
  return sum;
}

}  // namespace rdzv::bench
