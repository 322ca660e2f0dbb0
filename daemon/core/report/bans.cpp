#include "daemon/core/report/bans.hpp"

#include <fmt/core.h>

#include "daemon/core/report/wording.hpp"

namespace rdzv {
namespace {
constexpr size_t kBytesPerWatch = 384;
}

Error error_for_cancelled(std::string_view job, const Error& by_whom) {
  return {RDZV_CANCELLED, fmt::format("{} was {}", job_title(job, ""), by_whom.message)};
}

Bans::Ban::Ban(Bans& all, const Key& key, Memo kept)
    : memo(std::move(kept)),
      charge(all.ledger_, std::get<0>(key)),
      lapse(all.scheduler_, std::get<0>(key), [&all, key] {
        if (all.bans_.at(key).running == 0) all.bans_.erase(Key(key));
      }) {}

Bans::Bans(Scheduler& scheduler, Io& io, Ledger& ledger, const Self& self, Journal& journal)
    : scheduler_(scheduler), io_(io), ledger_(ledger), self_(self), journal_(journal) {}

void Bans::recall() {
  journal_.recall<Record>(
      [this](Uid uid, Record record, Memo memo) { keep(uid, std::move(record), std::move(memo)); });
}

void Bans::add(const mesh::JobName& name, mesh::JobId job, const Error& error,
               std::vector<ProcessId> processes) {
  const Duration until = scheduler_.now().time_since_epoch() + self_.settings.history_time;
  Ban& ban = keep(name.uid,
                  {job, std::string(job_of(name.job)), error, std::move(processes),
                   static_cast<uint64_t>(until / 1ms)},
                  Memo(journal_, name.uid));
  ban.memo.write(ban.record);
}

Bans::Ban& Bans::keep(Uid uid, Record record, Memo memo) {
  const RankSet& ranks = record.error.ranks;
  const Key key{uid, record.job, digest_of(record.name),
                ranks.empty() ? kWholeJob : ranks.ranges()[0].first};
  Ban& ban = bans_.try_emplace(key, *this, key, std::move(memo)).first->second;
  const Time until = std::min(Time(std::chrono::milliseconds(record.until_ms % (1ULL << 50))),
                              scheduler_.now() + self_.settings.history_time);
  for (const ProcessId& process : record.processes) {
    if (!can_watch(self_, process)) continue;
    ban.running++;
    ban.watches.emplace_back(io_, self_, uid, process, [&ban, until] {
      if (--ban.running == 0) ban.lapse.start_at(until);
    });
  }
  record.processes.insert(record.processes.end(), ban.record.processes.begin(),
                          ban.record.processes.end());
  ban.record = std::move(record);
  ban.charge.set(2 * (sizeof ban + ban.record.name.size() + footprint(ban.record.error)) +
                 ban.record.processes.size() * kBytesPerWatch);
  ban.lapse.start_at(until);
  return ban;
}

std::optional<Error> Bans::cancellation(const mesh::JobName& name, mesh::JobId job) const {
  return find(name, job, kWholeJob);
}

std::optional<Error> Bans::check(const mesh::JobName& name, mesh::JobId job, Rank rank) const {
  const std::optional<Error> by_whom = cancellation(name, job);
  return by_whom ? error_for_cancelled(name.job, *by_whom) : find(name, job, rank);
}

std::optional<Error> Bans::find(const mesh::JobName& name, mesh::JobId job, Rank rank) const {
  const auto found = bans_.find({name.uid, job, std::string(digest_of(name.job)), rank});
  return found == bans_.end() ? std::nullopt : std::optional(found->second.record.error);
}

}  // namespace rdzv
