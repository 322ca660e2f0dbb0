#include "client/library/loss_watch.hpp"

#include <algorithm>

namespace rdzv {

const std::vector<rdzv_loss>& LossWatch::wait(Duration timeout, Duration patience) {
  watch(timeout, patience);
  if (const Losses& losses = tracker_.losses(); listed_ != losses) {
    list_.clear();
    for (const Rank rank : losses.died.list()) list_.push_back({rank, RDZV_DIED});
    for (const Rank rank : losses.left.list()) {
      list_.push_back({rank, losses.evicted.has(rank) ? RDZV_LOSS_EVICTED : RDZV_LEFT});
    }
    for (const Rank rank : losses.host_lost.list()) list_.push_back({rank, RDZV_HOST_LOST});
    std::ranges::sort(list_, {}, &rdzv_loss::rank);
    listed_ = losses;
  }
  update_descriptor();
  return list_;
}

int LossWatch::descriptor() {
  const int fd = wakeup().descriptor();
  if (fd < 0) throw Error(RDZV_IO, "cannot make a descriptor: " + errno_text(errno));
  if (!tracker_.watches_always()) {
    tracker_.watch_always();
    watch(0s, kLongestDuration);
  }
  update_descriptor();
  return fd;
}

void LossWatch::watch(Duration timeout, Duration patience) try {
  tracker_.start(monotonic_now() + timeout, patience);
  wakeup().acknowledge();
  while (true) {
    if (wakeup().take_cancel()) throw Error(RDZV_CANCELLED, "the wait for a loss was cancelled");
    const std::optional<Time> again = tracker_.advance(monotonic_now());
    if (!again) return;
    wakeup().wait(link_.interest(again));
  }
} catch (const std::exception&) {
  tracker_.give_up();
  update_descriptor();
  throw;
}

void LossWatch::update_descriptor() {
  if (!tracker_.watches_always()) return;
  std::optional<Time> time;
  if (!link_.is_open()) time = std::max(tracker_.redial(), Time(1us));
  if (listed_ != tracker_.losses()) time = Time(1us);
  link_.watch(link_.interest(time));
}

}  // namespace rdzv
