#include "tests/fabric/model/firmware.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <thread>

#include "tests/fabric/model/state.hpp"

namespace model {

void record(const ibv_context* context, const char* name, uint64_t value) {
  static const int log = open(path_of("log").c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (dprintf(log, "%u %d %s %" PRIu64 "\n", port_of(context), getpid(), name, value) < 0)
    give_up("cannot write to the log");
}

void command(const ibv_context* context, const char* name, uint64_t value) {
  // How much longer than asked this thread last slept. That is the model's time, not the program's.
  thread_local Clock::duration overslept{};
  Clock::time_point done;
  {
    const Lock lock;
    if (wiring().command_time.count() != 0) {
      Clock::time_point& busy_until = state().adapters[port_of(context)].busy_until;
      const Clock::duration time = wiring().command_time;
      done = busy_until = std::max(busy_until, Clock::now() - std::min(overslept, time)) + time;
    }
  }
  record(context, name, value);
  if (done == Clock::time_point()) return;
  std::this_thread::sleep_until(done);
  overslept = Clock::now() - done;
}

}  // namespace model
