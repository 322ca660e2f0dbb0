#include "daemon/shell/client_processes.hpp"

#include <sys/epoll.h>

#include <array>
#include <cerrno>
#include <stdexcept>

#include "common/text.hpp"
#include "daemon/shell/processes.hpp"

namespace rdzv {
namespace {

constexpr Duration kKeepIdleProcess = 1s;
constexpr size_t kExitsAtOnce = 1024;

}  // namespace

ClientProcesses::ClientProcesses(Loop& loop, Descriptors& descriptors,
                                 std::function<void(Handle)> ended)
    : descriptors_(descriptors),
      ended_(std::move(ended)),
      exits_(epoll_create1(EPOLL_CLOEXEC)),
      watch_(loop, exits_.get(), [this](Readiness /*ready*/) { take_exits(); }),
      sweep_(loop, [this] { forget_idle(kKeepIdleProcess); }) {
  if (exits_ && watch_.want({.read = true})) return;
  throw std::runtime_error("cannot set up the watch on processes: " + errno_text(errno));
}

bool ClientProcesses::add(const ucred& peer, Handle client) {
  if (peer.pid == 0) return true;  // it is in a PID namespace out of sight
  auto known = processes_.find(peer.pid);
  if (known == processes_.end()) {
    Descriptors::Slot slot = descriptors_.for_client_extra(peer.uid);
    if (!slot) {
      forget_idle();
      slot = descriptors_.for_client_extra(peer.uid);
    }
    if (!slot) return true;
    Fd pidfd = watch(peer.pid);
    if (!pidfd) return errno != ESRCH;
    known = processes_.emplace(peer.pid, Process{std::move(slot), std::move(pidfd)}).first;
  }
  idle_since_.erase(peer.pid);
  known->second.clients.insert(client);
  return true;
}

void ClientProcesses::remove(pid_t pid, Handle client) {
  const auto known = processes_.find(pid);
  if (known == processes_.end()) return;
  if (known->second.clients.erase(client) == 0 || !known->second.clients.empty()) return;
  idle_since_[pid] = monotonic_now();
  if (!sweep_.pending()) sweep_.set(kKeepIdleProcess);
}

void ClientProcesses::forget_idle(Duration least) {
  const Time latest = monotonic_now() - least;
  std::erase_if(idle_since_, [&](const auto& idle) {
    return idle.second <= latest && processes_.erase(idle.first) != 0;
  });
  if (!idle_since_.empty()) sweep_.set(kKeepIdleProcess);
}

Fd ClientProcesses::watch(pid_t pid) {
  Fd pidfd = open_process(pid);
  epoll_event event{.events = EPOLLIN, .data = {.fd = pid}};
  if (pidfd && epoll_ctl(exits_.get(), EPOLL_CTL_ADD, pidfd.get(), &event) != 0) pidfd.reset();
  return pidfd;
}

void ClientProcesses::take_exits() {
  std::array<epoll_event, kExitsAtOnce> events;
  const int count = epoll_wait(exits_.get(), events.data(), kExitsAtOnce, 0);
  for (int i = 0; i < count; i++) {
    const pid_t pid = events[i].data.fd;
    auto gone = processes_.extract(pid);
    idle_since_.erase(pid);
    if (!gone || gone.mapped().clients.empty()) continue;
    Process& process = gone.mapped();
    process.pidfd = watch(pid);
    if (process.pidfd && !has_exited(process.pidfd)) {
      // Another has taken its pid since, and some of the connections may be that one's.
      processes_.insert(std::move(gone));
      continue;
    }
    for (const Handle client : process.clients) ended_(client);
  }
}

}  // namespace rdzv
