#include "daemon/shell/process_watches.hpp"

#include <vector>

#include "daemon/shell/processes.hpp"

namespace rdzv {
namespace {

constexpr Duration kLookEvery = 500ms;

bool is_gone(const ProcessId& process) {
  const uint64_t started = process.started != 0 ? process_start(process.pid) : 0;
  return started > process.started || process_has_ended(process.pid);
}

}  // namespace

ProcessWatches::ProcessWatches(Loop& loop, Descriptors& descriptors,
                               std::function<void(Handle)> ended)
    : loop_(loop),
      descriptors_(descriptors),
      ended_(std::move(ended)),
      timer_(loop, [this] { look(); }) {}

// The pidfd is opened before the start is compared, so it cannot be of a later process.
void ProcessWatches::watch(const action::WatchProcess& action) {
  Watched& added = watched_[action.handle];
  added.process = action.process;
  added.slot = descriptors_.for_client_extra(action.uid);
  if (added.slot) added.pidfd = open_process(static_cast<pid_t>(action.process.pid));
  added.has_ended = is_gone(action.process);
  if (added.pidfd && !added.has_ended) {
    added.watch.emplace(loop_, added.pidfd.get(), [this, &added](Readiness /*ready*/) {
      added.watch->want({});
      added.has_ended = true;
      timer_.set(0s);
    });
    if (added.watch->want({.read = true})) return;
    added.watch.reset();
  }
  timer_.set(0s);
}

void ProcessWatches::look() {
  std::vector<Handle> gone;
  for (const auto& [handle, each] : watched_) {
    if (each.has_ended || (!each.watch && is_gone(each.process))) {
      gone.push_back(handle);
    } else if (!each.watch && !timer_.pending()) {
      timer_.set(kLookEvery);
    }
  }
  for (const Handle handle : gone) {
    watched_.erase(handle);
    ended_(handle);
  }
}

}  // namespace rdzv
