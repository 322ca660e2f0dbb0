#include "daemon/core/runtime/ledger.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/text.hpp"

namespace rdzv {
namespace {

constexpr uint64_t kDefaultQuota = 4ULL << 30;
// The program itself, and its links.
constexpr uint64_t kFixedCost = 32 << 20;
// The allocator's headers, the lease, and the slice in some queue.
constexpr uint64_t kBufferOverhead = 160;

}  // namespace

std::optional<Error> Ledger::check_connection(Uid uid) const {
  const uint32_t most = self_.settings.max_user_connections;
  if (count(uid, Resource::kConnection) < most) return std::nullopt;
  return over(uid, fmt::format("{} connections", most), "max-user-connections");
}

std::optional<Error> Ledger::check_job(Uid uid, const std::string& key) const {
  const auto& keys = account(uid).jobs;
  if (keys.size() < self_.settings.max_user_jobs || keys.contains(key)) return std::nullopt;
  return over(uid, fmt::format("{} jobs", self_.settings.max_user_jobs), "max-user-jobs");
}

std::optional<Error> Ledger::check_memory(Uid uid, uint64_t bytes) const {
  return accounts_.contains(uid) ? check(account(uid), bytes) : check(Account{uid}, bytes);
}

std::optional<Error> Ledger::check_reply(Uid uid, uint64_t bytes) const {
  const uint64_t quota = self_.settings.max_user_memory.value_or(kDefaultQuota);
  return check(account(uid), bytes, std::min(quota, room_for_all()) / 32);
}

// With no quota set, a user may take as much as then stays free, so room is left for the next.
std::optional<Error> Ledger::check(const Account& held, uint64_t bytes, uint64_t leeway) const {
  const std::optional<uint64_t>& quota = self_.settings.max_user_memory;
  const uint64_t own = held.memory + bytes;
  if (own > quota.value_or(kDefaultQuota) + leeway) {
    return over(held.uid, format_size(quota.value_or(kDefaultQuota)) + " of memory",
                "max-user-memory",
                "Free the results that its ranks keep, wait for its other jobs to end");
  }
  if (*total_ + bytes + (quota ? 0 : own) <= room_for_all() + leeway) return std::nullopt;
  return Error(
      RDZV_LIMIT,
      fmt::format(
          "uid {} has used up its share of the {} MiB of memory that the daemon on "
          "{} may use (see max-user-memory). Send less, free results, wait for other jobs to "
          "end, or raise the daemon's limit (MemoryMax= under systemd)",
          held.uid, self_.machine.memory_limit >> 20, self_.name()));
}

// What the allocator wastes comes on top of the charges.
uint64_t Ledger::room_for_all() const {
  const uint64_t limit = self_.machine.memory_limit;
  const uint64_t others = std::min(kFixedCost + self_.settings.history_memory, limit / 4 * 3);
  return (limit - others) / 5 * 4;
}

Error Ledger::out_of_memory() const {
  return {RDZV_LIMIT,
          fmt::format("the daemon on {} is out of memory. Send less, or raise its limit",
                      self_.name())};
}

void Ledger::charge(Uid uid, const Bytes& bytes) {
  if (!bytes.needs_lease()) return;
  bytes.attach(std::make_unique<Charge>(*this, uid, bytes.footprint() + kBufferOverhead));
}

void Ledger::charge(Uid uid, Rope& rope) {
  rope.seal_tail();
  for (const Bytes& piece : rope.shared()) charge(uid, piece);
}

uint64_t Ledger::jobs() const {
  uint64_t total = 0;
  for (const auto& [uid, held] : accounts_) total += held->jobs.size();
  return total;
}

std::shared_ptr<Ledger::Account> Ledger::open(Uid uid) {
  if (const auto found = accounts_.find(uid); found != accounts_.end()) return found->second;
  if (accounts_.size() >= sweep_at_) {
    std::erase_if(accounts_, [](const auto& entry) { return entry.second.use_count() == 1; });
    sweep_at_ = 2 * accounts_.size() + 16;
  }
  return accounts_[uid] = std::make_shared<Account>(Account{uid, total_});
}

const Ledger::Account& Ledger::account(Uid uid) const {
  static const Account kEmpty;
  const auto found = accounts_.find(uid);
  return found == accounts_.end() ? kEmpty : *found->second;
}

uint32_t Ledger::count(Uid uid, Resource resource) const {
  return account(uid).counts.at(static_cast<size_t>(resource));
}

Error Ledger::over(Uid uid, const std::string& amount, const char* key, const char* remedy) const {
  return {RDZV_LIMIT, fmt::format("uid {} has used up its quota of {} on {}. {}, "
                                  "or raise {} in the daemon's configuration",
                                  uid, amount, self_.name(), remedy, key)};
}

Charge::Charge(Ledger& ledger, Uid uid, uint64_t bytes)
    : ledger_(ledger), account_(ledger.open(uid)) {
  set(bytes);
}

Charge::Charge(Charge&& other) noexcept
    : ledger_(other.ledger_),
      account_(std::move(other.account_)),
      bytes_(std::exchange(other.bytes_, 0)) {}

void Charge::set(uint64_t bytes) {
  if (bytes == bytes_) return;
  account_->memory += bytes - bytes_;
  *account_->total += bytes - bytes_;
  bytes_ = bytes;
}

std::optional<Error> Charge::try_set(uint64_t bytes) {
  if (bytes > bytes_) {
    if (auto error = ledger_.check(*account_, bytes - bytes_)) return error;
  }
  set(bytes);
  return std::nullopt;
}

void Charge::require(uint64_t bytes) {
  if (auto error = try_add(bytes)) throw Error(std::move(*error));
}

Holding::Holding(Ledger& ledger, Uid uid, Ledger::Resource resource, std::string key)
    : account_(ledger.open(uid)), resource_(resource), key_(std::move(key)) {
  if (resource_ == Ledger::Resource::kJob) {
    account_->jobs[key_]++;
  } else {
    account_->counts.at(static_cast<size_t>(resource_))++;
  }
}

Holding::~Holding() {
  if (resource_ != Ledger::Resource::kJob) {
    account_->counts.at(static_cast<size_t>(resource_))--;
  } else if (--account_->jobs[key_] == 0) {
    account_->jobs.erase(key_);
  }
}

}  // namespace rdzv
