#include "daemon/core/report/history.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "daemon/core/report/kept_table.hpp"

namespace rdzv {
namespace {

constexpr size_t kMostPerUser = 3072;  // about three for each name

uint64_t weight(const History::Exchange& what) {
  const JobStatus& job = what.job;
  uint64_t bytes =
      job.name.size() + job.step.size() + job.root.size() + job.detail.capacity() +
      what.roster.size() +
      (what.table ? what.table->size() + what.table->own_footprint() + 256 : 0) +
      sizeof(RankSet::Range) * (job.missing.ranges().size() + job.local_ranks.ranges().size());
  if (what.placement) {
    bytes += what.placement->host_of.capacity() * sizeof(uint32_t);
    for (const HostPort& host : what.placement->hosts) bytes += 2 * sizeof host + host.host.size();
  }
  return bytes;
}

std::string key_by_id(mesh::JobId id, std::string_view name) {
  return name_with_secret(std::to_string(id), digest_of(name));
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
  Account& account = accounts_[exchange.job.uid];
  drop(account, {Record::kEnd, key});
  const std::string sample = exchange.table ? KeptTable(*exchange.table).sample_of_endpoints() : "";
  if (sample.empty()) return add({Record::kExchange, key}, std::move(exchange));
  drop(account, {Record::kExchange, key});
  const Key by_step{Record::kEndpoints, key + '\0' + exchange.job.step};
  // Each local rank of a pairwise job records the same, and only other endpoints tell of a new run.
  if (exchange.job.pairwise) {
    const Entry* before = entry(exchange.job.uid, by_step);
    if (before == nullptr || KeptTable(*before->what.table).sample_of_endpoints() != sample) {
      drop(account, {Record::kPairs, exchange.job.name});
    }
  }
  add(by_step, std::move(exchange));
}

void History::record_end(const std::string& key, JobStatus job, mesh::JobId id) {
  const auto& by_key = accounts_[job.uid].by_key;
  const auto end = [&](Entry& entry) {
    if (id == 0 || entry.what.id != id) return;
    mark_ended(entry, job);
    renew(entry);
  };
  for (const Key& each : {Key(Record::kExchange, key), Key(Record::kPairs, key_by_id(id, key)),
                          Key(Record::kConnections, '\0' + key_by_id(id, key))}) {
    if (const auto found = by_key.find(each); found != by_key.end()) end(*found->second);
  }
  const auto last = by_key.lower_bound({Record::kEndpoints, key + '\1'});
  for (auto at = by_key.lower_bound({Record::kEndpoints, key + '\0'}); at != last; ++at) {
    end(*at->second);
  }
  add({Record::kEnd, key}, {.job = std::move(job), .id = id});
}

void History::record_pairs(Uid uid, local::ShowQueuePairs shown) {
  const JobStatus job{.name = std::string(job_of(shown.job)),
                      .uid = uid,
                      .pairwise = shown.id == 0,
                      .size = shown.size,
                      .state = JobState::kIdle,
                      .step = std::string(step_of(shown.job))};
  Entry& entry = log_for({Record::kPairs, job.pairwise ? job.name : key_by_id(shown.id, job.name)},
                         {.job = job, .id = shown.id});
  entry.what.job.size = job.size;
  entry.what.job.step = job.step;
  if (!shown.placement.host_of.empty()) {
    entry.what.placement = std::make_shared<const Placement>(std::move(shown.placement));
  }
  entry.log->add(std::move(shown), largest_table());
  renew(entry);
  trim(uid);
}

// The name of a job's store is the job's id in hexadecimal.
History::Connection History::record_connection(Uid uid, bool of_job, const std::string& store,
                                               local::Pairing pairing) {
  mesh::JobId id = 0;
  if (of_job) std::from_chars(store.data(), store.data() + store.size(), id, 16);
  const std::string key = of_job ? '\0' + key_by_id(id, store) : store;
  Entry& entry = log_for({Record::kConnections, key}, {.job = {store, uid}, .id = id});
  Connection connection{uid, key, entry.serial, entry.order};
  entry.log->open(connection.serial, std::move(pairing), largest_table());
  renew(entry);
  trim(uid);
  return connection;
}

void History::record_closing(const Connection& connection) {
  const Key key{Record::kConnections, connection.key};
  const Entry* known = entry(connection.uid, key);
  if (known == nullptr || known->serial != connection.log) return;
  known->log->close(connection.serial);
  renew(*accounts_.at(connection.uid).by_key.at(key));
}

void History::keep(const mesh::JobName& name, std::shared_ptr<const void> memory, uint64_t bytes) {
  if (bytes > largest_table()) return;
  Entry& entry = replace({Record::kKept, name.job}, {{.uid = name.uid}});
  entry.kept = std::move(memory);
  entry.kept_bytes = bytes;
  renew(entry);
  trim(name.uid);
}

std::vector<const History::Entry*> History::visible(Uid asker, std::string_view digest) const {
  std::vector<const Entry*> all;
  for (const auto& [uid, account] : accounts_) {
    if (!may_see(asker, uid)) continue;
    for (const Entry& entry : account.entries) {
      if (entry.kind() < Record::kEnd && digest_of(entry.what.job.name) == digest) {
        all.push_back(&entry);
      }
    }
  }
  return all;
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

History::Entry& History::replace(const Key& key, Exchange what) {
  Account& account = accounts_[what.job.uid];
  drop(account, key);
  const auto at = account.entries.insert(account.entries.end(), {key, std::move(what)});
  account.by_key[key] = at;
  mark_filled(*at);
  at->serial = at->order;
  return *at;
}

History::Entry& History::log_for(const Key& key, Exchange what) {
  const auto& by_key = accounts_[what.job.uid].by_key;
  if (const auto known = by_key.find(key); known != by_key.end()) {
    mark_filled(*known->second);
    return *known->second;
  }
  Entry& entry = replace(key, std::move(what));
  entry.log = std::make_shared<PairLog>();
  if (entry.what.id == 0) return entry;
  // A rank's leaving can overtake what it has shown.
  for (const Entry& each : accounts_.at(entry.what.job.uid).entries) {
    if (each.kind() == Record::kEnd && each.what.id == entry.what.id &&
        digest_of(each.what.job.name) == digest_of(entry.what.job.name)) {
      mark_ended(entry, each.what.job);
    }
  }
  return entry;
}

void History::add(const Key& key, Exchange what) {
  const Uid uid = what.job.uid;
  renew(replace(key, std::move(what)));
  trim(uid);
}

void History::mark_filled(Entry& entry) {
  entry.order = ++last_serial_;
  entry.filled = entry.updated = scheduler_.now();
}

void History::mark_ended(Entry& entry, const JobStatus& job) {
  JobStatus& shown = entry.what.job;
  if (entry.log) {
    const JobStatus before = std::exchange(shown, job);
    shown.name = name_with_secret(public_name(job.name), digest_of(before.name));
    shown.step = before.step;
  }
  shown.state = job.state;
  entry.ended = true;
  entry.updated = scheduler_.now();
}

void History::renew(Entry& entry) {
  Account& account = accounts_.at(entry.what.job.uid);
  account.entries.splice(account.entries.end(), account.entries, account.by_key.at(entry.key));
  entry.renewed = scheduler_.now();
  const uint64_t bytes = sizeof(Entry) + 256 + 2 * entry.key.second.size() + weight(entry.what) +
                         entry.kept_bytes + (entry.log ? sizeof(PairLog) + entry.log->bytes() : 0);
  account.bytes += bytes - entry.bytes;
  bytes_ += bytes - entry.bytes;
  entry.bytes = bytes;
  timer_.start_within(self_.settings.history_time);
}

void History::trim(Uid uid) {
  Account& account = accounts_.at(uid);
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
  for (auto& [uid, account] : accounts_) expire(uid, account);
  std::erase_if(accounts_, [](const auto& entry) { return entry.second.entries.empty(); });
}

void History::expire(Uid uid, Account& account) {
  const Duration lifetime = self_.settings.history_time;
  std::optional<std::set<mesh::JobId>> live;
  const auto is_in_use = [&](const Entry& entry) {
    if (entry.log && entry.log->has_open()) return true;
    if (entry.kind() >= Record::kEnd || entry.what.id == 0 || entry.ended || !live_) return false;
    if (!live) live = live_(uid);
    return live->contains(entry.what.id);
  };
  while (!account.entries.empty()) {
    Entry& oldest = account.entries.front();
    const Duration left = oldest.renewed + lifetime - scheduler_.now();
    if (left > 0s) return timer_.start_within(left);
    lifetime > 0s && is_in_use(oldest) ? renew(oldest) : drop_oldest(account);
  }
}

}  // namespace rdzv
