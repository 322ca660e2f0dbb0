#include "daemon/core/store/copies.hpp"

#include <utility>

namespace rdzv::store {
namespace {

constexpr size_t kHostBytes = 384;
constexpr size_t kDropBytes = 48;
constexpr size_t kWantedBytes = 48;
constexpr size_t kFetchedBytes = 128 << 10;
constexpr size_t kPeekedBytes = 32 << 20;
constexpr size_t kMostAhead = 128;

size_t absence_bytes(const std::string& key) { return 208 + 2 * key.size(); }
size_t held_bytes(const std::string& key) { return 176 + key.size(); }
size_t copies_bytes(const Record& record) { return record.copies.capacity() * sizeof(HostId); }

}  // namespace

Copies::Recall::Recall(Copies& copies, RecallId id)
    : charge(copies.parts_.ledger, copies.uid_, 512),
      end(copies.parts_.scheduler, copies.uid_, [&copies, id] { copies.finish(id); }) {}

Copies::Copies(const Parts& parts, Uid uid, Table& table, Callbacks callbacks)
    : parts_(parts),
      uid_(uid),
      table_(table),
      callbacks_(std::move(callbacks)),
      charge_(parts.ledger, uid),
      sweep_(parts.scheduler, uid, [this] { sweep(); }),
      strangers_(parts.scheduler, uid, [this] { end_waiting(); }) {}

void Copies::add_host(HostId id) {
  hosts_.try_emplace(id);
  charge_.add(kHostBytes);
}

void Copies::remove_host(HostId id, bool lost) {
  Host& host = hosts_.at(id);
  host.gone = true;
  if (!lost) {
    host.lease_until = {};
    while (!host.drops.empty()) on_answer(host);
  }
  gone_.emplace(host.lease_until, id);
  sweep_.start(0s);
}

void Copies::handle(HostId from, const Fetch& fetch) {
  Host& host = hosts_.at(from);
  const Duration lease = lease_time(parts_.self);
  host.lease_until = std::max(host.lease_until, parts_.scheduler.now() + lease);
  // The host gets a little less, in case its clock is slower.
  Fetched fetched{.sent_at = fetch.sent_at,
                  .lease_us = static_cast<uint64_t>((lease - lease / 16).count())};
  if (fetch.keys.size() == 1) read_ahead(from, fetch.keys[0], fetched);
  answer(from, fetch.keys, std::move(fetched));
}

void Copies::handle(HostId from, const Forget& forget) {
  for (const std::string& key : forget.keys) forget_absence(from, key);
  sweep_.spend(forget.keys.size() * kEffortPerKey);
}

void Copies::handle(HostId from, const Dropped& /*dropped*/) {
  Host& host = hosts_.at(from);
  if (!host.drops.empty()) on_answer(host);
}

void Copies::handle(HostId from, const Peek& peek) {
  Peeked peeked{{}, peek.connection, peek.id};
  size_t bytes = 0;
  for (const Entry& known : peek.known) {
    Entry& entry = peeked.entries.emplace_back(entry_of(known.key, table_.find(known.key)));
    if (!peek.with_values || entry.revision == known.revision) entry.value = {};
    bytes += entry.value.data.size();
  }
  if (bytes > kPeekedBytes) peeked.entries.clear();
  reads_ += peek.known.size();
  sweep_.spend(peek.known.size() * kEffortPerKey);
  callbacks_.send(from, std::move(peeked));
}

void Copies::await_strangers(Time until) {
  strangers_until_ = until;
  if (!behind_strangers_.empty()) strangers_.start_at(until);
}

void Copies::end_waiting() {
  uncharge(behind_strangers_.size() * 2 * sizeof(WriteId));
  for (const WriteId write : std::exchange(behind_strangers_, std::vector<WriteId>())) {
    callbacks_.wake(write);
  }
}

Time Copies::leases_end() const {
  Time end = strangers_until_;
  for (const auto& [id, host] : hosts_) end = std::max(end, host.lease_until);
  return end;
}

void Copies::answer(HostId to, const std::vector<std::string>& keys, Fetched fetched) {
  size_t bytes = 0;
  for (const std::string& key : keys) {
    sweep_.spend(kEffortPerKey);
    if (const auto held = held_.find(key); held != held_.end()) {
      if (held->second.wanted_by.insert(to).second) charge_.add(kWantedBytes);
      continue;
    }
    Record* record = table_.find(key);
    if (record != nullptr) {
      add_copy(*record, to);
    } else if (!absences_.contains({key, to})) {
      if (auto error = charge_.try_add(absence_bytes(key))) {
        fetched.refused.push_back(key);
        fetched.error = std::move(*error);
        continue;
      }
      absences_.emplace(key, to);
      hosts_.at(to).absences.insert(key);
    }
    if (bytes >= kFetchedBytes) {
      callbacks_.send(to, std::exchange(fetched, {}));
      bytes = 0;
    }
    reads_++;
    fetched.entries.push_back(entry_of(key, record));
    bytes += key.size() + fetched.entries.back().value.data.size();
  }
  callbacks_.send(to, std::move(fetched));
}

// A host that asks for one key after another gets their neighbours too: those up to the same last
// slash, which nobody owns and which were written once, so that they are unlikely to be recalled.
void Copies::read_ahead(HostId to, const std::string& key, Fetched& fetched) {
  const size_t most = std::min(4 * (hosts_.at(to).fetches++ / 2), kMostAhead);
  const std::string_view folder = std::string_view(key).substr(0, key.rfind('/') + 1);
  size_t bytes = 0;
  auto at = table_.records().upper_bound(key);
  for (size_t seen = 0; seen < 4 * most && fetched.unasked.size() < most; seen++, ++at) {
    if (at == table_.records().end() || !at->first.starts_with(folder)) return;
    sweep_.spend(kEffortPerItem);
    Record& record = at->second;
    const size_t size = at->first.size() + record.value.data.size();
    if (record.rewritten || record.owner != 0 || bytes + size > kFetchedBytes) continue;
    if (held_.contains(at->first) || !add_copy(record, to)) continue;
    reads_++;
    bytes += size;
    fetched.unasked.push_back(entry_of(at->first, &record));
  }
}

bool Copies::add_copy(Record& record, HostId host) {
  std::vector<HostId>& copies = record.copies;
  if (std::ranges::binary_search(copies, host)) return false;
  const size_t before = copies_bytes(record);
  if (copies.size() == copies.capacity()) {
    std::erase_if(copies, [&](HostId each) { return !hosts_.contains(each); });
  }
  copies.insert(std::ranges::lower_bound(copies, host), host);
  charge_.add(copies_bytes(record) - before);
  return true;
}

void Copies::forget_absence(HostId host, const std::string& key) {
  if (absences_.erase({key, host}) == 0) return;
  uncharge(absence_bytes(key));
  hosts_.at(host).absences.erase(key);
}

void Copies::take_copies(const std::string& key, KeysByHost& drops) {
  if (Record* record = table_.find(key)) {
    uncharge(copies_bytes(*record));
    for (const HostId host : std::exchange(record->copies, std::vector<HostId>())) {
      if (hosts_.contains(host)) drops[host].push_back(key);
    }
    return;
  }
  for (auto at = absences_.lower_bound({key, 0}); at != absences_.end() && at->first == key;) {
    const HostId host = (at++)->second;
    drops[host].push_back(key);
    forget_absence(host, key);
  }
}

void Copies::hold(const std::vector<Item>& items) {
  KeysByHost drops;
  for (const Item& item : items) {
    if (held_[item.key].holds++ > 0) continue;
    charge_.add(held_bytes(item.key));
    take_copies(item.key, drops);
  }
  const RecallId id = parts_.scheduler.next_serial();
  for (auto& [to, keys] : drops) {
    Host& host = hosts_.at(to);
    sweep_.spend(keys.size() * kEffortPerKey);
    const bool awaited = host.lease_until > parts_.scheduler.now();
    if (awaited) {
      Recall& recall = recalls_.try_emplace(id, *this, id).first->second;
      recall.leases.insert(host.lease_until);
      recall.charge.add(kDropBytes);
      recall.end.start_at(*recall.leases.rbegin());
      for (const std::string& key : keys) {
        Held& held = held_.at(key);
        if (std::exchange(held.recall, id) == id) continue;
        held.holds++;  // in case the write is given up
        recall.keys.push_back(key);
        recall.charge.add(2 * sizeof(std::string) + key.size() + 16);
      }
    }
    if (host.gone) continue;
    host.drops.emplace_back(awaited ? id : 0, host.lease_until);
    charge_.add(kDropBytes);
    callbacks_.send(to, Drop{{}, std::move(keys)});
  }
}

bool Copies::must_wait(const std::vector<Item>& items, WriteId write) {
  if (parts_.scheduler.now() < strangers_until_ || !behind_strangers_.empty()) {
    behind_strangers_.push_back(write);
    charge_.add(2 * sizeof(WriteId));
    strangers_.start_at(strangers_until_);
    return true;
  }
  for (const Item& item : items) {
    const RecallId id = held_.at(item.key).recall;
    if (id == 0) continue;
    Recall& recall = recalls_.at(id);
    recall.writes.push_back(write);
    recall.charge.add(2 * sizeof(WriteId));
    return true;
  }
  return false;
}

void Copies::on_answer(Host& host) {
  const auto [id, lease] = host.drops.front();
  host.drops.pop_front();
  uncharge(kDropBytes);
  const auto found = recalls_.find(id);
  if (found == recalls_.end()) return;
  Recall& recall = found->second;
  recall.leases.erase(recall.leases.find(lease));
  recall.leases.empty() ? finish(id) : recall.end.start_at(*recall.leases.rbegin());
}

void Copies::finish(RecallId id) {
  const auto node = recalls_.extract(id);
  KeysByHost wanted;
  for (const std::string& key : node.mapped().keys) {
    held_.at(key).recall = 0;
    release(key, wanted);
  }
  answer(wanted);
  for (const WriteId write : node.mapped().writes) callbacks_.wake(write);
}

void Copies::release(const std::vector<Item>& items) {
  KeysByHost wanted;
  for (const Item& item : items) release(item.key, wanted);
  answer(wanted);
}

void Copies::release(const std::string& key, KeysByHost& wanted) {
  const auto held = held_.find(key);
  if (--held->second.holds > 0) return;
  for (const HostId host : held->second.wanted_by) wanted[host].push_back(key);
  uncharge(held_bytes(key) + held->second.wanted_by.size() * kWantedBytes);
  held_.erase(held);
}

void Copies::answer(const KeysByHost& wanted) {
  for (const auto& [to, keys] : wanted) {
    const auto host = hosts_.find(to);
    if (host != hosts_.end() && !host->second.gone) answer(to, keys, {});
  }
}

void Copies::sweep() {
  while (!gone_.empty()) {
    const auto [due, id] = *gone_.begin();
    if (due > parts_.scheduler.now()) return sweep_.start_at(due);
    if (sweep_.tired()) return sweep_.start(0s);
    sweep_.spend(kEffortPerKey);
    Host& host = hosts_.at(id);
    if (!host.absences.empty()) {
      forget_absence(id, std::string(*host.absences.begin()));
      continue;
    }
    uncharge(kHostBytes + host.drops.size() * kDropBytes);
    hosts_.erase(id);
    gone_.erase(gone_.begin());
  }
}

}  // namespace rdzv::store
