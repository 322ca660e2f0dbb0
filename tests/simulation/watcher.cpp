#include "tests/simulation/watcher.hpp"

#include <utility>

namespace rdzv::sim {

Watcher::Watcher(World& world, Network& network, Node& node, Uid uid, uint32_t pid,
                 std::shared_ptr<const Place> place, std::function<void()> on_news)
    : world_(world),
      link_(world, network, node, uid, pid, [this] { poll(); }),
      tracker_(link_, std::move(place)),
      on_news_(std::move(on_news)) {
  tracker_.watch_always();
  tracker_.start(world.now(), kLongestDuration);
  world.after(0us, [this] { poll(); });
}

void Watcher::stop() {
  stopped_ = true;
  tracker_.give_up();
}

void Watcher::poll() try {
  if (stopped_) return;
  const Losses known = losses();
  tracker_.advance(world_.now());
  if (!link_.is_open()) world_.at(tracker_.redial(), [this] { poll(); });
  if (losses() != known) on_news_();
} catch (const Error& error) {
  error_ = error;
  stop();
}

}  // namespace rdzv::sim
