#include "tests/simulation/watcher.hpp"

#include <utility>

namespace rdzv::sim {
namespace {

constexpr Duration kPollTime = 500ms;

// Until `step` gives false.
void repeat(World& world, const std::function<bool()>& step) {
  if (step()) world.after(kPollTime, [&world, step] { repeat(world, step); });
}

}  // namespace

// The ranks of half the jobs watch as an event loop does, and the others in short waits, as Python
// does.
Watcher::Watcher(World& world, Network& network, Node& node, Uid uid, uint32_t pid,
                 const std::shared_ptr<const Place>& place, std::function<void()> on_news)
    : world_(world),
      link_(world, network, node, uid, pid, [this] { poll(); }),
      tracker_(link_, place),
      on_news_(std::move(on_news)) {
  if (place->roster().id % 4 < 2) tracker_.watch_always();
  world.after(0us, [this] {
    repeat(world_, [this] {
      tracker_.start(world_.now() + kPollTime, kLongestDuration);
      poll();
      return !stopped_ && !tracker_.watches_always();
    });
  });
}

void Watcher::stop() {
  stopped_ = true;
  tracker_.give_up();
}

void Watcher::poll() try {
  if (stopped_) return;
  const Losses known = losses();
  const Time redial = link_.is_open() ? Time::max() : tracker_.redial();
  tracker_.advance(world_.now());
  if (!link_.is_open() && tracker_.redial() != redial) {
    world_.at(tracker_.redial(), [this] { poll(); });
  }
  if (losses() != known) on_news_();
} catch (const Error& error) {
  error_ = error;
  stop();
}

}  // namespace rdzv::sim
