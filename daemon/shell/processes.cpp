#include "daemon/shell/processes.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cerrno>
#include <csignal>

namespace rdzv {

uint32_t pid_space() {
  struct stat facts {};
  return stat("/proc/self/ns/pid", &facts) == 0 ? static_cast<uint32_t>(facts.st_ino) : 0;
}

Fd open_process(pid_t pid) {
#ifdef SYS_pidfd_open
  constexpr long kPidfdOpen = SYS_pidfd_open;
#else
  constexpr long kPidfdOpen = 434;  // the kernel may be newer than the headers
#endif
  return Fd(static_cast<int>(syscall(kPidfdOpen, pid, 0)));
}

// A process that its parent has not yet waited for can still be signalled, but its pidfd is ready.
bool process_has_ended(uint32_t pid) {
  if (pid > INT32_MAX) return false;
  if (kill(static_cast<pid_t>(pid), 0) != 0 && errno == ESRCH) return true;
  const Fd process = open_process(static_cast<pid_t>(pid));
  pollfd ended{process.get(), POLLIN};
  return process && poll(&ended, 1, 0) == 1;
}

}  // namespace rdzv
