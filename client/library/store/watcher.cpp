#include "client/library/store/watcher.hpp"

namespace rdzv::store {

void Watcher::establish(Client::Lock& lock) {
  const Duration timeout = client()->timeout();
  start();
  if (!client()->wait(lock, monotonic_now() + timeout, [&] { return answered_ || ended(); })) {
    throw client()->unanswered(timeout);
  }
  if (error()) throw Error(*error());
}

std::vector<Entry> Watcher::next(Client::Lock& lock, Time until) {
  client()->wait(lock, until, [&] { return !changes_.empty() || outage_ || ended(); });
  acknowledge();
  if (error()) throw Error(*error());
  if (changes_.empty() && outage_) throw Error(*std::exchange(outage_, std::nullopt));
  if (std::exchange(answered_, false)) tell(More{*requests().begin()});
  given_ = given_ || !changes_.empty();
  return std::exchange(changes_, {});
}

void Watcher::resume() {
  outage_.reset();
  if (requests().empty()) send(watch_);
}

void Watcher::on_reply(RequestId id, Reply& reply) {
  if (const auto* failed = std::get_if<Failed>(&reply)) {
    forget(id);
    end(failed->error);
  } else if (auto* batch = std::get_if<Entries>(&reply)) {
    changes_ = std::move(batch->entries);
    if (std::exchange(resets_, false))
      changes_.insert(changes_.begin(), {.change = Change::kReset});
    answered_ = true;
    signal();
  }
}

// The reset comes with the new state, so that a program is not left with none during an outage.
void Watcher::on_interrupted(const Error& /*why*/) {
  changes_.clear();
  answered_ = false;
  resets_ = given_;
}

void Watcher::on_outage(const Error& error) {
  outage_ = error;
  signal();
}

}  // namespace rdzv::store
