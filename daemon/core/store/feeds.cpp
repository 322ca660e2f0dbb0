#include "daemon/core/store/feeds.hpp"

namespace rdzv::store {
namespace {

constexpr size_t kLongestLog = 8 << 20;
constexpr size_t kBatchBytes = 128 << 10;
constexpr size_t kWatcherBytes = 384;
constexpr size_t kFeedBytes = 1024;

// A value's buffer has a charge of its own, but counts towards the log's bound.
size_t logged_bytes(const Entry& entry) { return sizeof(Entry) + 48 + entry.key.size(); }

}  // namespace

struct Feeds::Batch {
  bool full() const { return seen >= most || bytes >= kBatchBytes; }
  void add(Entry entry) {
    if (!with_values) entry.value = {};
    bytes += entry.key.size() + entry.value.data.size();
    entries.push_back(std::move(entry));
  }

  bool with_values = false;
  size_t most = 0;
  size_t seen = 0;
  size_t bytes = 0;
  std::vector<Entry> entries;
};

void Feeds::watch(Caller caller, const Watch& request) {
  const auto [feed, added] = feeds_.try_emplace(request.prefix, parts_.ledger, uid_);
  if (added) {
    feed->second.charge.set(kFeedBytes + request.prefix.size());
    lengths_[request.prefix.size()]++;
  }
  feed->second.positions.insert(feed->second.end());
  watchers_.emplace(caller, Watcher{feed, feed->second.end(), request.with_values, request.once,
                                    Charge(parts_.ledger, uid_, kWatcherBytes)});
  ready_.insert(caller);
}

void Feeds::more(Caller caller) {
  if (watchers_.contains(caller)) ready_.insert(caller);
}

void Feeds::cancel(Caller caller) {
  const auto node = watchers_.extract(caller);
  if (!node) return;
  ready_.erase(caller);
  const Watcher& watcher = node.mapped();
  Feed& feed = watcher.feed->second;
  feed.idle.erase(caller);
  feed.positions.erase(feed.positions.find(watcher.position));
  if (!feed.positions.empty()) return trim(feed, kLongestLog);
  const auto length = lengths_.find(watcher.feed->first.size());
  if (--length->second == 0) lengths_.erase(length);
  feeds_.erase(watcher.feed);
}

Effort Feeds::publish(const Entry& change) {
  Effort effort = 0;
  for (const auto& [length, count] : lengths_) {
    if (length > change.key.size()) break;
    effort += kEffortPerKey;
    const auto found = feeds_.find(std::string_view(change.key).substr(0, length));
    if (found == feeds_.end()) continue;
    Feed& feed = found->second;
    trim(feed, kLongestLog);  // before, so that any one change fits
    feed.log.push_back(change);
    feed.bytes += logged_bytes(change) + change.value.data.size();
    feed.charge.add(logged_bytes(change));
    effort += feed.idle.size() * kEffortPerItem;
    ready_.merge(feed.idle);
  }
  return effort;
}

Effort Feeds::serve() {
  auto turn = ready_.upper_bound(last_served_);
  if (turn == ready_.end()) turn = ready_.begin();
  const Caller caller = last_served_ = *turn;
  Watcher& watcher = watchers_.at(caller);
  Feed& feed = watcher.feed->second;

  Batch batch{watcher.with_values, parts_.ledger.check_memory(uid_, kBatchBytes) ? 1 : kMostKeys};
  read_log(watcher, batch);
  const bool caught_up = watcher.position == feed.end();
  if (caught_up && !watcher.synced) read_keys(watcher, batch);
  const Effort effort = (1 + batch.seen) * kEffortPerKey + batch.bytes * kEffortPerByte;
  if (batch.entries.empty()) {
    if (caught_up && watcher.synced) feed.idle.insert(ready_.extract(turn));
    return effort;
  }
  ready_.erase(turn);
  const bool last = watcher.once && watcher.synced;
  replies_.reply(caller, Entries{std::move(batch.entries)}, last);
  if (last) cancel(caller);
  return effort;
}

// A change to a key that has yet to be listed is left out, since the listing will have it.
void Feeds::read_log(Watcher& watcher, Batch& batch) {
  Feed& feed = watcher.feed->second;
  auto position = feed.positions.extract(watcher.position);
  if (watcher.position < feed.first) {
    batch.add({.change = Change::kReset});
    watcher.position = feed.end();
    watcher.synced = false;
    watcher.listed.reset();
  }
  for (; watcher.position < feed.end() && !batch.full(); watcher.position++, batch.seen++) {
    const Entry& change = feed.log[watcher.position - feed.first];
    if (watcher.synced || (watcher.listed && change.key <= *watcher.listed)) batch.add(change);
  }
  position.value() = watcher.position;
  feed.positions.insert(std::move(position));
  trim(feed, SIZE_MAX);
}

void Feeds::read_keys(Watcher& watcher, Batch& batch) const {
  const std::string& prefix = watcher.feed->first;
  const Table::Records& records = table_.records();
  auto at = watcher.listed ? records.upper_bound(*watcher.listed) : records.lower_bound(prefix);
  for (; at != records.end() && at->first.starts_with(prefix); ++at, batch.seen++) {
    if (batch.full()) return;
    batch.add(entry_of(at->first, &at->second));
    watcher.listed = at->first;
    watcher.charge.set(kWatcherBytes + watcher.listed->capacity());
  }
  batch.add({.revision = table_.revision(), .change = Change::kSynced});
  watcher.synced = true;
  watcher.listed.reset();
}

void Feeds::shed() {
  for (auto& [prefix, feed] : feeds_) trim(feed, 0);
}

// Drops what every watcher has had, and more if the rest is over `most`.
void Feeds::trim(Feed& feed, size_t most) {
  for (; !feed.log.empty() && (feed.first < *feed.positions.begin() || feed.bytes > most);
       feed.first++) {
    const Entry& oldest = feed.log.front();
    feed.bytes -= logged_bytes(oldest) + oldest.value.data.size();
    feed.charge.set(feed.charge.bytes() - logged_bytes(oldest));
    feed.log.pop_front();
  }
}

}  // namespace rdzv::store
