#include "daemon/core/runtime/process.hpp"

#include <utility>

namespace rdzv {

ProcessId identify_process(const Self& self, uint32_t pid) {
  const Machine& machine = self.machine;
  return {machine.pid_space, pid, pid != 0 && machine.start_of ? machine.start_of(pid) : 0};
}

ProcessId running_process(const Self& self, uint32_t pid) {
  const Machine& machine = self.machine;
  return {machine.pid_space, pid, machine.start_of_next ? machine.start_of_next() : 0};
}

bool can_watch(const Self& self, const ProcessId& process) {
  return process.pid != 0 && process.space != 0 && process.space == self.machine.pid_space;
}

ProcessWatch::ProcessWatch(Io& io, const Self& self, Uid uid, const ProcessId& process,
                           std::function<void()> ended)
    : handle_(io, *this), ended_(std::move(ended)) {
  if (can_watch(self, process)) io.perform(action::WatchProcess{handle_.open(), uid, process});
}

void ProcessWatch::on_closed(const Fault& /*fault*/) {
  handle_.close();
  std::exchange(ended_, nullptr)();  // which may destroy this
}

}  // namespace rdzv
