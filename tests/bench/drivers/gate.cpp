#include "tests/bench/drivers/gate.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <sstream>

#include "common/fd.hpp"
#include "tests/bench/drivers/process.hpp"

namespace rdzv::bench {
namespace {

constexpr int64_t kMicrosecond = 1000;
constexpr int64_t kMillisecond = 1000 * kMicrosecond;
constexpr int64_t kSecond = 1000 * kMillisecond;

constexpr size_t kMostServers = 10'000;

int64_t now(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time{};
  require_call(clock_gettime(clock, &time) == 0, "clock_gettime");
  return time.tv_sec * kSecond + time.tv_nsec;
}

timespec to_timespec(int64_t time) { return {time / kSecond, time % kSecond}; }

void sleep_until(int64_t time) {
  const timespec until = to_timespec(time);
  while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, nullptr) == EINTR) continue;
}

double in_ms(int64_t time) { return static_cast<double>(time) / kMillisecond; }

}  // namespace

struct Gate::Page {
  std::atomic<uint32_t> arrived;
  std::atomic<uint32_t> generation;
  std::atomic<uint32_t> late;
  std::atomic<int64_t> release;
  std::atomic<int64_t> last_done;
  std::array<int64_t, kMostServers> server_times;  // just before the release
};

Gate::Gate(uint32_t ranks, std::vector<pid_t> servers) : ranks_(ranks) {
  const char* others = std::getenv("RDZV_BENCH_SERVERS");
  std::istringstream list(others != nullptr ? others : "");
  for (pid_t server = 0; list >> server;) servers.push_back(server);
  require(servers.size() <= kMostServers, "there are too many servers");
  for (const pid_t server : servers) {
    require(clock_getcpuclockid(server, &server_clocks_.emplace_back()) == 0, "a server has ended");
  }
  accounting_ = Accounting::if_wanted(servers);
  const char* path = std::getenv("RDZV_BENCH_GATE");
  require(path != nullptr, "not in private namespaces. Start drivers with ./dev bench");
  const Fd file(open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  require_call(file && ftruncate(file.get(), sizeof(Page)) == 0, path);
  void* page = mmap(nullptr, sizeof(Page), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  require_call(page != MAP_FAILED, "mmap");
  page_ = static_cast<Page*>(page);
  prctl(PR_SET_TIMERSLACK, 1);
}

Gate::~Gate() { munmap(page_, sizeof(Page)); }

void Gate::time(const std::function<void()>& body) {
  if (accounting_) accounting_->prepare();
  bool reads_clocks = false;
  meet([&] {
    reads_clocks = true;
    if (accounting_) accounting_->before_job();
    page_->late = 0;
    // Long enough for every rank to get to sleep, and for servers to clear the last job away.
    page_->release = now() + 20 * kMillisecond + 200 * kMicrosecond * ranks_;
  });
  const int64_t release = page_->release;
  if (reads_clocks) {
    sleep_until(release - 2 * kMillisecond - 20 * kMicrosecond * ranks_);
    std::ranges::transform(server_clocks_, page_->server_times.begin(), now);
  }
  if (now() > release) page_->late++;
  sleep_until(release);

  accounting_ ? accounting_->count(body) : body();

  const int64_t done = now();
  int64_t last = page_->last_done;
  while (last < done && !page_->last_done.compare_exchange_weak(last, done)) continue;
  meet([&] {
    int64_t busiest = 0;
    for (size_t i = 0; i < server_clocks_.size(); i++) {
      busiest = std::max(busiest, now(server_clocks_[i]) - page_->server_times.at(i));
    }
    dprintf(STDOUT_FILENO, "sample %.4f %u %.4f\n", in_ms(page_->last_done - release),
            page_->late.load(), in_ms(busiest));
    if (accounting_) accounting_->after_job();
  });
  if (accounting_) accounting_->report();
}

void Gate::meet(const std::function<void()>& by_last) {
  const uint32_t generation = page_->generation;
  if (++page_->arrived == ranks_) {
    by_last();
    page_->arrived = 0;
    page_->generation++;
    syscall(SYS_futex, &page_->generation, FUTEX_WAKE, INT_MAX);
    return;
  }
  const timespec pause = to_timespec(kMillisecond + 20 * kMicrosecond * ranks_);
  while (page_->generation == generation) {
    syscall(SYS_futex, &page_->generation, FUTEX_WAIT, generation, progress_ ? &pause : nullptr);
    if (progress_ && page_->generation == generation) progress_();
  }
}

}  // namespace rdzv::bench
