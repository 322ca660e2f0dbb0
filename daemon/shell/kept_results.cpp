#include "daemon/shell/kept_results.hpp"

#include <fmt/core.h>
#include <sys/inotify.h>

#include <cerrno>
#include <fstream>
#include <span>
#include <vector>

#include "common/text.hpp"

namespace rdzv {

// A memfd is never moved, so its one event is the end of its watch.
void KeptResults::add(const Fd& file, std::shared_ptr<Lease> charge) {
  if (!inotify_) inotify_.reset(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  const std::string path = fmt::format("/proc/self/fd/{}", file.get());
  const int number = inotify_ ? inotify_add_watch(inotify_.get(), path.c_str(), IN_MOVE_SELF) : -1;
  if (number < 0) {
    return log_.write(LogLevel::kWarning, "kept results",
                      fmt::format("cannot count a large result against its user's quota while "
                                  "ranks keep it: {}. Raise the limits in /proc/sys/fs/inotify",
                                  errno_text(errno)));
  }
  charges_[number] = std::move(charge);
  if (!watch_) watch_.emplace(loop_, inotify_.get(), [this](Readiness /*ready*/) { release(); });
  watch_->want({.read = true});
}

// The events of a file have no name, and so all have one size.
void KeptResults::release() {
  constexpr size_t kEventsAtOnce = 256;
  std::vector<inotify_event> events(kEventsAtOnce);
  const ssize_t bytes = read(inotify_.get(), events.data(), std::span(events).size_bytes());
  events.resize(bytes > 0 ? bytes / sizeof(inotify_event) : 0);
  for (const inotify_event& event : events) {
    if ((event.mask & IN_Q_OVERFLOW) != 0) release_unwatched();
    charges_.erase(event.wd);
  }
}

// For when more files went at once than the kernel queues events for.
void KeptResults::release_unwatched() {
  constexpr std::string_view kLabel = "inotify wd:";
  auto charges = std::exchange(charges_, {});  // if the list cannot be read, none is kept for ever
  std::ifstream watches(fmt::format("/proc/self/fdinfo/{}", inotify_.get()));
  for (std::string line; std::getline(watches, line);) {
    if (!line.starts_with(kLabel)) continue;
    charges_.insert(charges.extract(std::stoi(line.substr(kLabel.size()), nullptr, 16)));
  }
}

}  // namespace rdzv
