#include "tests/fabric/model/firmware.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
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
  Clock::time_point done;
  {
    const Lock lock;
    if (wiring().command_time.count() != 0) {
      Clock::time_point& busy_until = state().adapters[port_of(context)].busy_until;
      done = busy_until = std::max(busy_until, Clock::now()) + wiring().command_time;
    }
  }
  record(context, name, value);
  if (done == Clock::time_point()) return;
  prctl(PR_SET_TIMERSLACK, 1);  // or each sleep would be 50 us too long
  std::this_thread::sleep_until(done);
}

}  // namespace model
