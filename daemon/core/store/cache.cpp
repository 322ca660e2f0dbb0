#include "daemon/core/store/cache.hpp"

#include <utility>

#include "daemon/core/runtime/limits.hpp"

namespace rdzv::store {
namespace {

constexpr size_t kLargestCache = 64 << 20;
constexpr size_t kReadingBytes = 768;
// Of a reading: its key twice, its place among the waiters, and its entry.
constexpr size_t kReadKeyBytes = 288;

size_t slot_bytes(const std::string& key) { return 224 + key.size(); }

}  // namespace

Cache::Cache(const Parts& parts, Uid uid, std::function<void(Message)> send)
    : parts_(parts),
      uid_(uid),
      send_(std::move(send)),
      charge_(parts.ledger, uid),
      task_(parts.scheduler, uid, [this] { run(); }) {}

void Cache::read(SharedRequest request, Read read) {
  if (answer_at_once(*request, read)) return;
  uint64_t bytes = kReadingBytes;
  for (const std::string& key : read.keys) bytes += kReadKeyBytes + 2 * key.size();
  evict(2 * read.keys.size());
  Charge charge(parts_.ledger, uid_);
  if (auto error = charge.try_set(bytes)) return request->decline(*error);
  const ReadId id(request->connection(), request->id());
  Reading reading{std::move(request), std::move(read), parts_.scheduler.now(), std::move(charge)};
  start(id, readings_.emplace(id, std::move(reading)).first->second);
}

bool Cache::answer_at_once(rdzv::Request& request, const Read& read) {
  if (parts_.scheduler.now() >= lease_until_ && !read.keys.empty()) return false;
  std::vector<Entry> entries;
  for (const std::string& key : read.keys) {
    const auto slot = slots_.find(key);
    if (slot == slots_.end() || !satisfies(slot->second, read)) return false;
    entries.push_back(entry_for(*slot, read));
  }
  finish(request, std::move(entries));
  return true;
}

Entry Cache::entry_for(const Slots::value_type& slot, const Read& read) {
  const Slot& held = slot.second;
  return {slot.first, read.with_values ? held.value : Value(), held.revision, held.owned_since};
}

void Cache::start(ReadId id, Reading& reading) {
  const std::vector<std::string>& keys = reading.read.keys;
  const bool leased = reading.began < lease_until_;
  if (leased) reading.found.resize(keys.size());
  std::vector<std::string> unknown;
  for (size_t i = 0; i < keys.size(); i++) {
    const auto [slot, added] = add(keys[i]);
    if (added) unknown.push_back(keys[i]);
    if (!leased) continue;
    if (satisfies(slot->second, reading.read)) {
      reading.found[i] = entry_for(*slot, reading.read);
    } else {
      slot->second.waiters.emplace(id, i);
      reading.left++;
    }
  }
  task_.spend(keys.size() * kEffortPerKey);
  if (!unknown.empty() || (!leased && renewals_ == 0)) fetch(std::move(unknown));
  if (!leased) {
    without_lease_.insert(id);
  } else if (reading.left == 0) {
    ready_.insert(id);
    task_.start_within(0s);
  }
}

void Cache::finish(rdzv::Request& request, std::vector<Entry> entries) const {
  uint64_t bytes = 0;
  for (const Entry& entry : entries) bytes += entry.value.data.size();
  // A frame's length has 32 bits, whatever the limit.
  if (bytes > std::min<uint64_t>(parts_.self.settings.max_result, 2ULL << 30)) {
    return request.decline(result_too_large(parts_.self.settings));
  }
  answer(request, Entries{std::move(entries)});
}

void Cache::cancel(ReadId id, const std::string& problem) {
  const auto found = readings_.find(id);
  if (found == readings_.end()) return;
  const Reading& reading = found->second;
  if (!reading.found.empty() && reading.left == 0 && !reading.peeks)
    return;  // its answer is about to go
  Cancelled cancelled{.problem = problem};
  for (size_t i = 0; i < reading.read.keys.size(); i++) {
    if (reading.found.empty() || !reading.found[i] || reading.peeks) {
      cancelled.missing.push_back(reading.read.keys[i]);
    }
  }
  answer(*reading.request, cancelled);
  remove(id);
}

void Cache::drop_reads_of(Handle connection) {
  for (auto at = readings_.lower_bound({connection, 0});
       at != readings_.end() && at->first.first == connection;) {
    remove((at++)->first);
  }
}

void Cache::remove(ReadId id) {
  const auto node = readings_.extract(id);
  const Reading& reading = node.mapped();
  for (size_t i = 0; i < reading.found.size(); i++) {
    if (!reading.found[i]) slots_.at(reading.read.keys[i]).waiters.erase({id, i});
  }
  without_lease_.erase(id);
  ready_.erase(id);
}

void Cache::run() {
  while (!ready_.empty()) {
    if (task_.tired()) return task_.start(0s);
    const ReadId id = ready_.extract(ready_.begin()).value();
    Reading& reading = readings_.at(id);
    if (reading.found.empty()) {
      start(id, reading);
      continue;
    }
    task_.spend(kEffortPerMessage + 2 * reading.found.size() * kEffortPerKey);
    if (is_one_moment(reading)) {
      complete(id, reading);
      continue;
    }
    Peek peek{{}, id.first, id.second, {}, reading.read.with_values};
    for (const std::optional<Entry>& entry : reading.found) {
      if (entry) peek.known.push_back({entry->key, {}, entry->revision});
    }
    reading.peeks = true;
    send_(std::move(peek));
  }
}

// One that only waits for its keys tells nothing of how they stand.
bool Cache::is_one_moment(const Reading& reading) const {
  if (reading.found.size() == 1 || (reading.read.wait && !reading.read.with_values)) return true;
  return std::ranges::all_of(reading.found, [&](const std::optional<Entry>& entry) {
    const auto slot = entry ? slots_.find(entry->key) : slots_.end();
    return slot != slots_.end() && slot->second.known && slot->second.revision == entry->revision;
  });
}

void Cache::complete(ReadId id, Reading& reading) {
  std::vector<Entry> entries;
  entries.reserve(reading.found.size());
  for (std::optional<Entry>& entry : reading.found) {
    if (entry) entries.push_back(std::move(*entry));
  }
  finish(*reading.request, std::move(entries));
  remove(id);
}

void Cache::handle(const Peeked& peeked) {
  const ReadId id(peeked.connection, peeked.id);
  const auto at = readings_.find(id);
  if (at == readings_.end() || !std::exchange(at->second.peeks, false)) return;
  Reading& reading = at->second;
  const auto is_lacking = [&](const Entry& entry) {
    return reading.read.wait && entry.revision == 0;
  };
  if (peeked.entries.size() != reading.found.size() ||
      std::ranges::any_of(peeked.entries, is_lacking)) {
    reading.found.clear();
    return start(id, reading);
  }
  for (size_t i = 0; i < peeked.entries.size(); i++) {
    std::optional<Entry>& found = reading.found[i];
    if (!found || found->revision != peeked.entries[i].revision) found = peeked.entries[i];
  }
  complete(id, reading);
}

void Cache::fetch(std::vector<std::string> keys) {
  renewals_++;
  const auto now = static_cast<uint64_t>(parts_.scheduler.now().time_since_epoch().count());
  send_(Fetch{{}, now, std::move(keys)});
}

void Cache::handle(const Fetched& fetched) {
  for (const Entry& entry : fetched.entries) {
    const auto slot = slots_.find(entry.key);
    if (slot == slots_.end()) continue;
    const size_t size = entry.value.data.size();
    auto error = size > Rope::kWorthSharing ? parts_.ledger.check_memory(uid_, 0) : std::nullopt;
    error ? refuse(slot, *error) : learn(slot, entry);
  }
  for (const std::string& key : fetched.refused) {
    if (const auto slot = slots_.find(key); slot != slots_.end()) refuse(slot, fetched.error);
  }
  for (const Entry& entry : fetched.unasked) {
    if (too_large()) break;
    if (const auto [slot, added] = add(entry.key); added) learn(slot, entry);
  }
  if (fetched.lease_us != 0 && renewals_ > 0) {
    renewals_--;
    const auto sent_at = std::min<uint64_t>(fetched.sent_at, INT64_MAX / 2);
    const auto lease = std::min<uint64_t>(fetched.lease_us, kLongestDuration.count());
    lease_until_ = std::max(lease_until_, Time(Duration(sent_at + lease)));
    // They take what has just come before anything can evict it.
    while (!without_lease_.empty() && !task_.tired()) {
      const ReadId id = *without_lease_.begin();
      if (readings_.at(id).began >= lease_until_) break;
      without_lease_.erase(id);
      start(id, readings_.at(id));
    }
    ready_.merge(without_lease_);
  }
  if (!ready_.empty()) task_.start_within(0s);
  evict(2 * (fetched.entries.size() + fetched.unasked.size()));
}

void Cache::handle(const Drop& drop) {
  std::vector<std::string> awaited;
  for (const std::string& key : drop.keys) {
    const auto slot = slots_.find(key);
    if (slot == slots_.end() || !slot->second.known) continue;
    if (slot->second.waiters.empty()) {
      erase(slot);
      continue;
    }
    forget_value(slot->second);
    awaited.push_back(key);
  }
  send_(Dropped{});
  if (!awaited.empty()) fetch(std::move(awaited));
}

void Cache::learn(Slots::iterator at, const Entry& entry) {
  Slot& slot = at->second;
  forget_value(slot);
  slot.known = true;
  if (entry.revision != 0) slot.value = parts_.keep(uid_, entry.value);
  slot.revision = entry.revision;
  slot.owned_since = entry.owned_since;
  value_bytes_ += slot.value.data.footprint();
  std::erase_if(slot.waiters, [&](const std::pair<ReadId, size_t>& waiter) {
    Reading& reading = readings_.at(waiter.first);
    if (!satisfies(slot, reading.read)) return false;
    reading.found[waiter.second] = entry_for(*at, reading.read);
    if (--reading.left == 0) ready_.insert(waiter.first);
    return true;
  });
}

void Cache::refuse(Slots::iterator at, const Error& error) {
  while (!at->second.waiters.empty()) {
    const ReadId id = at->second.waiters.begin()->first;
    readings_.at(id).request->decline(error);
    remove(id);
  }
  erase(at);
}

std::pair<Cache::Slots::iterator, bool> Cache::add(const std::string& key) {
  const auto result = slots_.try_emplace(key);
  if (result.second) charge_.add(slot_bytes(key));
  return result;
}

void Cache::forget_value(Slot& slot) {
  value_bytes_ -= slot.value.data.footprint();
  slot.value = {};
  slot.known = false;
}

Cache::Slots::iterator Cache::erase(Slots::iterator at) {
  forget_value(at->second);
  charge_.set(charge_.bytes() - slot_bytes(at->first));
  return slots_.erase(at);
}

// It takes no more of the user's quota than then stays free.
bool Cache::too_large() const {
  const uint64_t bytes = charge_.bytes() + value_bytes_;
  return bytes > kLargestCache || parts_.ledger.check_memory(uid_, bytes);
}

// Only absences are reported to the root, which would otherwise remember them without bound.
void Cache::evict(size_t most) {
  Forget forget;
  auto at = slots_.lower_bound(hand_);
  for (most = std::min(most + 16, kMostKeys); most > 0 && !slots_.empty() && too_large(); most--) {
    if (at == slots_.end()) at = slots_.begin();
    if (!at->second.known || !at->second.waiters.empty()) {
      ++at;
      continue;
    }
    if (at->second.revision == 0) forget.keys.push_back(at->first);
    at = erase(at);
  }
  if (at != slots_.lower_bound(hand_)) hand_ = at == slots_.end() ? "" : at->first;
  if (!forget.keys.empty()) send_(std::move(forget));
}

bool Cache::free_some() {
  for (; !slots_.empty() && !task_.tired(); task_.spend(kEffortPerKey)) erase(slots_.begin());
  return !slots_.empty();
}

}  // namespace rdzv::store
