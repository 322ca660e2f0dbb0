#include "daemon/core/job/root/job_records.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace rdzv {
namespace {
constexpr size_t kMostHoldersTold = 3;
}

// A claim comes again when its daemon has restarted, or has lost touch with the root.
std::optional<Error> JobRecord::check_return(const mesh::Claim& claim) const {
  const Rank rank = claim.arrival.rank;
  if (claim.size != lineup->size()) return std::nullopt;
  const Lineup::Seat& seat = lineup->seats[rank];
  if (seat.ticket != claim.ticket) return std::nullopt;
  if (claim.elapsed_ms <= seat.elapsed_ms && !lost.contains(seat.host)) return std::nullopt;
  const Roster::Host& host = lineup->roster.hosts[seat.host];
  return Error(
      RDZV_PEER_FAILED,
      fmt::format("it started while the daemon on {} was out of touch, and could not go on "
                  "without {}{}",
                  host.daemon.name, host.ranks.text(),
                  failure ? ". The others were told: " + failure->message : ""),
      host.ranks);
}

std::string JobRecord::explain_to_latecomers(const RankSet& ranks, Time now) const {
  std::vector<std::string> holders;
  for (const auto& [first, count] : ranks.ranges()) {
    for (Rank rank = first; rank < first + count && holders.size() < kMostHoldersTold; rank++) {
      holders.push_back(fmt::format("rank {} {} held by pid {} on {}", rank, ended ? "was" : "is",
                                    lineup->seats[rank].pid, lineup->host_name(rank)));
    }
  }
  const std::string fate = !ended    ? "is still running"
                           : failure ? fmt::format("has since failed ({})", failure->message)
                                     : "has ended";
  return fmt::format(
      "a job of this name already started {}s ago, without the {} now, and {}. In it, {}",
      (now - started) / 1s, ranks.count() == 1 ? "process that waits" : "processes that wait", fate,
      fmt::join(holders, ", "));
}

JobRecords::Entry::Entry(JobRecords& records, std::shared_ptr<const Lineup> lineup, Time now)
    : records_(records), at_(records.live_.emplace(lineup->name, std::make_shared<JobRecord>())) {
  record().lineup = std::move(lineup);
  record().started = now;
}

JobRecords::Entry::~Entry() {
  const auto entry = records_.live_.extract(at_);
  const JobRecord& past = *entry.mapped();
  const auto kept = std::static_pointer_cast<const JobRecord>(records_.history_.kept(entry.key()));
  if (kept && kept->started > past.started) return;
  const uint64_t bytes = sizeof past + past.lineup->footprint() + 48 * past.lost.size() +
                         (past.failure ? footprint(*past.failure) : 0);
  records_.history_.keep(entry.key(), entry.mapped(), bytes);
}

std::shared_ptr<const JobRecord> JobRecords::latest(const mesh::JobName& name) const {
  auto kept = std::static_pointer_cast<const JobRecord>(history_.kept(name));
  const auto [first, end] = live_.equal_range(name);
  if (first == end) return kept;
  const std::shared_ptr<JobRecord>& live = std::prev(end)->second;
  return kept && kept->started > live->started ? kept : live;
}

}  // namespace rdzv
