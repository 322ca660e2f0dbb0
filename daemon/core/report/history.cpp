#include "daemon/core/report/history.hpp"

#include <algorithm>

namespace rdzv {
namespace {

constexpr size_t kMostPerUser = 3072;  // three for each name

uint64_t weight(const History::Exchange& what) {
  const JobStatus& job = what.job;
  uint64_t bytes =
      job.name.size() + job.step.size() + job.root.size() + job.detail.capacity() +
      what.roster.size() +
      (what.table ? what.table->size() + what.table->own_footprint() + 256 : 0) +
      sizeof(RankSet::Range) * (job.missing.ranges().size() + job.local_ranks.ranges().size());
  if (what.placement) {
    bytes += what.placement->hosts.size() * 2 * sizeof(HostPort) +
             what.placement->host_of.size() * sizeof(uint32_t);
  }
  return bytes;
}

std::string cancellation_key(const mesh::JobName& name, mesh::JobId id) {
  return name_with_secret(std::to_string(id), digest_of(name.job));
}

}  // namespace

History::History(Scheduler& scheduler, const Self& self)
    : scheduler_(scheduler), self_(self), timer_(scheduler, [this] { expire(); }) {}

std::string History::key_of(const std::vector<HostPort>& network) {
  uint64_t hash = 0;
  for (const HostPort& host : network) {
    hash = (hash ^ (std::hash<std::string>()(host.host) + host.port)) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 29;
  }
  return '\0' + std::to_string(hash);
}

void History::record_exchange(const std::string& key, Exchange exchange) {
  drop(accounts_[exchange.job.uid], {Record::kEnd, key});
  add({Record::kExchange, key}, std::move(exchange));
}

void History::record_end(const std::string& key, JobStatus job, mesh::JobId id) {
  Account& account = accounts_[job.uid];
  const auto latest = account.by_key.find({Record::kExchange, key});
  if (id != 0 && latest != account.by_key.end() && latest->second->what.id == id) {
    Exchange exchange = latest->second->what;
    exchange.job.state = job.state;
    add({Record::kExchange, key}, std::move(exchange));
  }
  add({Record::kEnd, key}, {std::move(job)});
}

void History::keep(const mesh::JobName& name, std::shared_ptr<const void> memory, uint64_t bytes) {
  if (bytes > largest_table()) return;
  add({Record::kKept, name.job}, {{.uid = name.uid}}, std::move(memory), bytes);
}

void History::record_cancellation(const mesh::JobName& name, mesh::JobId id,
                                  const std::string& message) {
  add({Record::kCancellation, cancellation_key(name, id)}, {{.uid = name.uid, .detail = message}});
}

std::optional<History::Exchange> History::find(Uid asker, const std::vector<std::string>& keys,
                                               std::string_view digest) const {
  const auto wanted = [&](const Entry& entry) {
    const auto names_it = [&](const std::string& key) {
      return entry.key.second == key || entry.what.job.name == key;
    };
    return entry.key.first == Record::kExchange && digest_of(entry.what.job.name) == digest &&
           (keys.empty() || std::any_of(keys.begin(), keys.end(), names_it));
  };
  const Entry* best = nullptr;
  for (const auto& [uid, account] : accounts_) {
    if (!may_see(asker, uid)) continue;
    const auto found = std::find_if(account.entries.rbegin(), account.entries.rend(), wanted);
    if (found == account.entries.rend()) continue;
    if (best == nullptr || uid == asker || found->updated > best->updated) best = &*found;
    if (uid == asker) break;
  }
  if (best == nullptr) return std::nullopt;
  Exchange exchange = best->what;
  exchange.job.age_ms = to_ms(scheduler_.now() - best->updated);
  return exchange;
}

std::optional<Error> History::cancellation(const mesh::JobName& name, mesh::JobId id) const {
  const Entry* found = entry(name.uid, {Record::kCancellation, cancellation_key(name, id)});
  if (found == nullptr) return std::nullopt;
  return Error(RDZV_CANCELLED, found->what.job.detail);
}

std::shared_ptr<const void> History::kept(const mesh::JobName& name) const {
  const Entry* found = entry(name.uid, {Record::kKept, name.job});
  return found == nullptr ? nullptr : found->kept;
}

const History::Entry* History::entry(Uid uid, const Key& key) const {
  const auto account = accounts_.find(uid);
  if (account == accounts_.end()) return nullptr;
  const auto found = account->second.by_key.find(key);
  return found == account->second.by_key.end() ? nullptr : &*found->second;
}

std::vector<JobStatus> History::ended(Uid asker) const {
  std::vector<JobStatus> jobs;
  for (const auto& [uid, account] : accounts_) {
    if (!may_see(asker, uid)) continue;
    for (const Entry& entry : account.entries) {
      if (entry.key.first != Record::kEnd) continue;
      jobs.emplace_back(entry.what.job).age_ms = to_ms(scheduler_.now() - entry.updated);
    }
  }
  return jobs;
}

void History::add(const Key& key, Exchange what, std::shared_ptr<const void> kept,
                  uint64_t kept_bytes) {
  Account& account = accounts_[what.job.uid];
  drop(account, key);
  const uint64_t bytes = sizeof(Entry) + 256 + 2 * key.second.size() + weight(what) + kept_bytes;
  account.by_key[key] = account.entries.insert(
      account.entries.end(), {key, std::move(what), scheduler_.now(), bytes, std::move(kept)});
  account.bytes += bytes;
  bytes_ += bytes;
  timer_.start_within(self_.settings.history_time);
  if (account.entries.size() > kMostPerUser) drop_oldest(account);
  while (bytes_ > self_.settings.history_memory) {
    const auto lighter = [](auto& a, auto& b) { return a.second.bytes < b.second.bytes; };
    drop_oldest(std::max_element(accounts_.begin(), accounts_.end(), lighter)->second);
  }
}

void History::drop(Account& account, const Key& key) {
  const auto known = account.by_key.extract(key);
  if (!known) return;
  account.bytes -= known.mapped()->bytes;
  bytes_ -= known.mapped()->bytes;
  account.entries.erase(known.mapped());
}

void History::expire() {
  for (auto& [uid, account] : accounts_) {
    while (!account.entries.empty()) {
      const Duration left =
          account.entries.front().updated + self_.settings.history_time - scheduler_.now();
      if (left > 0s) {
        timer_.start_within(left);
        break;
      }
      drop_oldest(account);
    }
  }
  std::erase_if(accounts_, [](const auto& entry) { return entry.second.entries.empty(); });
}

}  // namespace rdzv
