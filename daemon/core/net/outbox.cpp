#include "daemon/core/net/outbox.hpp"

#include <utility>

namespace rdzv {
namespace {

// The entry of `map` whose turn comes after that of `last`, which it updates.
auto next_turn(auto& map, auto& last) {
  auto turn = map.upper_bound(last);
  if (turn == map.end()) turn = map.begin();
  last = turn->first;
  return turn;
}

}  // namespace

void Outbox::push(Entry entry) {
  if (entry.job != 0) return waiting_[entry.uid].jobs[entry.job].push_back(std::move(entry));
  std::list<Entry> one;
  one.push_back(std::move(entry));
  number_first_of(one);
}

const Outbox::Entry* Outbox::next() {
  if (unsent_ == numbered_.end() && !waiting_.empty() && numbered_bytes_ < kWindow) {
    const auto user = next_turn(waiting_, last_served_);
    auto& jobs = user->second.jobs;
    const auto job = next_turn(jobs, user->second.last_served);
    number_first_of(job->second);
    if (job->second.empty()) jobs.erase(job);
    if (jobs.empty()) waiting_.erase(user);
  }
  return unsent_ == numbered_.end() ? nullptr : &*unsent_++;
}

std::vector<mesh::JobId> Outbox::acknowledge(uint64_t received) {
  std::vector<mesh::JobId> delivered;
  for (; !numbered_.empty() && numbered_.front().sequence <= received; numbered_.pop_front()) {
    const Entry& entry = numbered_.front();
    numbered_bytes_ -= entry.message.size();
    if (unsent_ == numbered_.begin()) ++unsent_;
    if (entry.job == 0 || --in_flight_[entry.job] != 0) continue;
    in_flight_.erase(entry.job);
    if (!has_waiting(entry.uid, entry.job)) delivered.push_back(entry.job);
  }
  return delivered;
}

void Outbox::restart() {
  for (; !numbered_.empty(); numbered_.pop_back()) {
    Entry& entry = numbered_.back();
    if (entry.job != 0) waiting_[entry.uid].jobs[entry.job].push_front(std::move(entry));
  }
  for (auto& [uid, user] : waiting_) user.jobs.erase(kStores);
  std::erase_if(waiting_, [](const auto& entry) { return entry.second.jobs.empty(); });
  unsent_ = numbered_.end();
  in_flight_.clear();
  sequence_ = numbered_bytes_ = 0;
}

bool Outbox::cancel(Uid uid, mesh::JobId job) {
  if (const auto user = waiting_.find(uid); user != waiting_.end()) {
    user->second.jobs.erase(job);
    if (user->second.jobs.empty()) waiting_.erase(user);
  }
  if (in_flight_.erase(job) == 0) return false;
  for (Entry& entry : numbered_) {
    if (entry.job != job) continue;
    replace(entry, mesh::encode_nothing());
    entry.job = 0;
  }
  return true;
}

bool Outbox::unload(Uid uid, mesh::JobId job, mesh::Round round) {
  bool found = false;
  for (Entry& entry : numbered_) {
    if (entry.uid != uid || entry.payloads_of != job) continue;
    std::optional<Rope> lighter = mesh::without_payloads(entry.message, round);
    if (!lighter) continue;
    replace(entry, std::move(*lighter));
    entry.payloads_of = 0;
    found = true;
  }
  return found;
}

void Outbox::replace(Entry& entry, Rope message) {
  numbered_bytes_ = numbered_bytes_ - entry.message.size() + message.size();
  std::swap(entry.message, message);  // assigning would keep the room
}

void Outbox::number_first_of(std::list<Entry>& entries) {
  Entry& entry = entries.front();
  entry.sequence = ++sequence_;
  numbered_bytes_ += entry.message.size();
  if (entry.job != 0) in_flight_[entry.job]++;
  numbered_.splice(numbered_.end(), entries, entries.begin());
  if (unsent_ == numbered_.end()) --unsent_;
}

bool Outbox::has_waiting(Uid uid, mesh::JobId job) const {
  const auto user = waiting_.find(uid);
  return user != waiting_.end() && user->second.jobs.contains(job);
}

}  // namespace rdzv
