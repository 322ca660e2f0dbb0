// How a host's part in a job outlasts its daemon. The next daemon watches the ranks' processes, and
// speaks for them until they connect again.
#include <algorithm>
#include <utility>

#include "daemon/core/job/host/host_job.hpp"

namespace rdzv {
namespace {
constexpr Duration kRememberWithin = 1s;
}

void HostJob::remember() {
  remember_.stop();
  if (lacks_roster() || !journal_.keeps_anything()) return;
  if (!std::exchange(is_remembered_, true)) {
    job_memo_.write(RememberedJob{waiters_.name().job, std::string(roster_.view()), index_,
                                  root_label_.name, root_label_.choice});
  }
  RememberedRanks record{id_, {}, losses_.certain(), abstained_, ending_for(0)};
  for (const auto& [rank, seat] : seats_) {
    record.seats.push_back({rank, seat.process, seat.member == 0 && seat.rounds_known, seat.rounds,
                            seat.committed, seat.vote_known});
  }
  remember_.spend(seats_.size() * 2 * kEffortPerItem);
  ranks_memo_.write(record);
}

void HostJob::remember_soon() {
  if (journal_.keeps_anything()) remember_.start_within(kRememberWithin);
}

void HostJob::recall(const RememberedRanks& record, Memo of_job, Memo of_ranks) {
  job_memo_ = std::move(of_job);
  ranks_memo_ = std::move(of_ranks);
  is_remembered_ = true;
  if (record.losses.is_within(size_)) losses_ = record.losses;
  if (record.abstained.is_within(size_)) abstained_ = record.abstained;
  own_ending_ = record.ending;
  for (const RememberedRanks::Seat& kept : record.seats) {
    if (!ranks_.has(kept.rank) || !(kept.gone || can_watch(parts_.self, kept.process))) continue;
    seats_[kept.rank] = {.rounds = kept.rounds,
                         .committed = kept.committed,
                         .vote_known = kept.vote_known,
                         .has_proposal = true,  // for all that is known
                         .rounds_known = kept.gone,
                         .process = kept.process};
    rounds_ = std::max(rounds_, kept.rounds);
    if (kept.gone || losses_.died.has(kept.rank) || losses_.left.has(kept.rank)) continue;
    away_.try_emplace(kept.rank, io_, parts_.self, uid(), kept.process,
                      [this, rank = kept.rank] { on_ended_while_away(rank); });
  }
  count_ranks();
  changed(0s);
}

void HostJob::on_ended_while_away(Rank rank) {
  away_.erase(rank);
  note_gone(rank, true);
  count_ranks();
  if (!has_members()) parts_.history.record_end(waiters_.name().job, status(), id_);
  changed(0s);
}

std::vector<ProcessId> HostJob::cancel(const Error& why) {
  is_cancelled_ = true;
  std::vector<ProcessId> processes;
  for (const auto& [rank, seat] : seats_) {
    if (seat.member != 0 || away_.contains(rank)) processes.push_back(seat.process);
  }
  while (!away_.empty()) shut_out(away_.begin()->first);
  watchers_.fail_all(why);
  settle();
  return processes;
}

// It cannot be told, so only its ban keeps it from committing.
void HostJob::shut_out(Rank rank) {
  away_.erase(rank);
  seats_.at(rank).vote_known = false;
  note_gone(rank, false);
  count_ranks();
  changed(0s);
}

}  // namespace rdzv
