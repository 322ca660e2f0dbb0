#include "daemon/shell/processes.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string>

#include "daemon/shell/kernel_file.hpp"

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

bool has_exited(const Fd& process) {
  pollfd ended{process.get(), POLLIN};
  return poll(&ended, 1, 0) == 1;
}

uint64_t process_start(uint32_t pid) {
  constexpr int kFieldsAfterName = 20;
  // A /proc of another PID namespace would describe other processes.
  static const bool kIsOurs = [] {
    std::array<char, 16> own{};
    return readlink("/proc/self", own.data(), own.size() - 1) > 0 &&
           own.data() == std::to_string(getpid());
  }();
  const Fd file(open(("/proc/" + std::to_string(pid) + "/stat").c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 1024> text{};
  if (!kIsOurs || !file || read(file.get(), text.data(), text.size() - 1) <= 0) return 0;
  const char* at = std::strrchr(text.data(), ')');
  for (int i = 0; i < kFieldsAfterName && at != nullptr; i++) at = std::strchr(at + 1, ' ');
  return at != nullptr ? std::strtoull(at, nullptr, 10) + 1 : 0;
}

uint64_t next_process_start() {
  static const auto kTicks = static_cast<uint64_t>(sysconf(_SC_CLK_TCK));
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return now.tv_sec * kTicks + now.tv_nsec * kTicks / 1'000'000'000 + 1;
}

uint32_t boot_id() {
  const std::string uuid = kernel_file("/proc/sys/kernel/random/boot_id");
  return std::strtoul(uuid.substr(0, 8).c_str(), nullptr, 16);
}

// A process that its parent has not yet waited for can still be signalled, but its pidfd is ready.
bool process_has_ended(uint32_t pid) {
  if (pid > INT32_MAX) return false;
  if (kill(static_cast<pid_t>(pid), 0) != 0 && errno == ESRCH) return true;
  const Fd process = open_process(static_cast<pid_t>(pid));
  return process ? has_exited(process) : errno == ESRCH;
}

}  // namespace rdzv
