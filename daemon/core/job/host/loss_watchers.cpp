#include "daemon/core/job/host/loss_watchers.hpp"

#include <algorithm>
#include <utility>

namespace rdzv {
namespace {
// A watch lasts at least this long, so that a rank which polls often costs the root nothing.
constexpr Duration kShortestWatch = 1s;
// A poll should not miss what a new root is about to say. But a client asks again only once it has
// its answer, and a root is given up only while somebody asks.
constexpr Duration kLongestSilence = 250ms;
}  // namespace

LossWatchers::LossWatchers(Scheduler& scheduler, Uid uid, const Losses& losses,
                           std::function<void()> lapsed)
    : scheduler_(scheduler),
      losses_(losses),
      lapsed_(std::move(lapsed)),
      tell_(scheduler, uid, [this] { tell_all(); }),
      lapse_(scheduler, uid, [this] { check_wait(); }) {}

void LossWatchers::add(const SharedRequest& request, Duration wait, bool current) {
  const Time now = scheduler_.now();
  wait = std::max(wait, kShortestWatch);
  Watcher& watcher = watchers_[request->connection()] = {request, now + wait, true};
  if (!waiting_since_) waiting_since_ = now;
  lapse_.start_within(wait);
  current ? reply(watcher, losses_.all().count()) : tell_.start_within(kLongestSilence);
}

bool LossWatchers::remove(Handle connection) {
  if (watchers_.erase(connection) == 0) return false;
  lapse_.start_within(0s);
  return true;
}

void LossWatchers::fail_all(const Error& why) {
  for (const auto& [connection, watcher] : std::exchange(watchers_, {})) watcher.request->fail(why);
  lapse_.start_within(0s);
}

void LossWatchers::reply(Watcher& watcher, uint64_t count) {
  watcher.told = count;
  watcher.request->reply(local::Lost{losses_, std::exchange(watcher.awaits_answer, false)});
}

void LossWatchers::tell_all() {
  const uint64_t count = losses_.all().count();
  for (auto& [connection, watcher] : watchers_) {
    if (!watcher.awaits_answer && watcher.told == count) continue;
    if (tell_.tired()) return tell_.start(0s);
    tell_.spend(kEffortPerMessage + 8 * losses_.footprint() * kEffortPerByte);
    reply(watcher, count);
  }
}

void LossWatchers::check_wait() {
  Time until = Time::min();
  for (const auto& [connection, watcher] : watchers_) until = std::max(until, watcher.until);
  lapse_.spend(watchers_.size() * kEffortPerItem);
  if (until > scheduler_.now()) return lapse_.start_at(until);
  if (std::exchange(waiting_since_, std::nullopt)) lapsed_();
}

}  // namespace rdzv
