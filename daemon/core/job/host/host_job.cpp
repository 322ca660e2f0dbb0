#include "daemon/core/job/host/host_job.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/text.hpp"
#include "daemon/core/report/wording.hpp"

namespace rdzv {
namespace {
// A report waits this long for the host's other ranks to do the same.
constexpr Duration kReportDelay = 20ms;
constexpr size_t kBytesPerSeat = 512;
// They travel in one message, with the job's own roster, over a link that other users share.
constexpr size_t kMostCommittedBytes = 16 << 20;
}  // namespace

HostJob::HostJob(const HostParts& parts, const Surroundings& net, Journal& journal, Bans& bans,
                 Setup setup)
    : parts_(parts),
      io_(net.io),
      journal_(journal),
      bans_(bans),
      id_(setup.id),
      size_(setup.size),
      index_(setup.index),
      host_count_(setup.hosts),
      ranks_(std::move(setup.ranks)),
      root_label_(std::move(setup.root_label)),
      addresses_(std::move(setup.addresses)),
      tree_(setup.tree),
      ended_(std::move(setup.ended)),
      expel_(std::move(setup.expel)),
      charge_(parts.ledger, setup.name.uid),
      waiters_(parts, *this, setup.name),
      search_(net, parts.ledger, parts.peers, uid(), std::move(setup.root), setup.outset,
              {[this] { return hosts(); }, [this](mesh::DaemonId before) { on_new_root(before); }}),
      watchers_(parts.scheduler, uid(), losses_, [this] { changed(0s); }),
      roster_(std::move(setup.roster)),
      is_known_(lacks_roster()),
      inbox_(parts.ledger, uid()),
      job_memo_(journal, uid()),
      ranks_memo_(journal, uid()),
      remember_(parts.scheduler, uid(), [this] { remember(); }),
      report_(parts.scheduler, uid(), [this] { report(); }),
      serve_(parts.scheduler, uid(), [this] { serve(); }),
      finish_(parts.scheduler, uid(), [this] { finish(); }),
      work_(parts.scheduler, uid(), [this] { work(); }),
      stall_(parts.scheduler, uid(), [this] { on_stalled(); }),
      trouble_(parts.scheduler, uid(), [this] { report_trouble(); }) {
  recharge();
}

void HostJob::start(std::vector<OwnedCall> calls) {
  first_root_ = search_.daemon();
  for (const OwnedCall& each : calls) add(each->member(), 0);
  for (const Rank rank : ranks_.list()) {
    seats_[rank].vote_known = true;
    if (seats_[rank].member == 0) note_gone(rank, false);
  }
  for (OwnedCall& each : calls) call(std::move(each));
  if (!losses_.empty()) changed(0s);
  recharge();
}

std::optional<Error> HostJob::check_return(Rank rank) const {
  if (!ranks_.has(rank)) return Error(RDZV_INVALID_RANK, "that rank is on another host", {rank});
  if (losses_.evicted.has(rank)) return error_for_evicted(rank);
  const auto seat = seats_.find(rank);
  if (seat == seats_.end() || seat->second.member == 0) return std::nullopt;
  return Error(RDZV_DUPLICATE_RANK, fmt::format("rank {} is connected already", rank), {rank});
}

void HostJob::rejoin(const Member& member, const local::Rejoin& message) {
  add(member, message.rounds);
  if (message.uncommitted) seat_of(member.id).vote_known = true;
  remember_.start_within(0s);
  changed(kReportDelay);
}

void HostJob::add(const Member& member, mesh::Round rounds) {
  Seat& seat = seats_[member.rank];
  seat = {.member = member.id,
          .rounds = rounds,
          .committed = seat.committed,
          .vote_known = seat.vote_known,
          .has_proposal = seat.has_proposal,
          .knows_root = !has_stand_in_,
          .process = running_process(parts_.self, member.pid)};
  away_.erase(member.rank);
  members_[member.id] = member.rank;
  rounds_ = std::max(rounds_, rounds);
  count_ranks();
}

void HostJob::count_ranks() {
  if (!has_members()) return holding_.reset();
  if (!holding_) holding_.emplace(parts_.ledger, uid(), Ledger::Resource::kJob, quota_key(id_));
}

void HostJob::call(OwnedCall call) {
  const Member member = call->member();
  const Operation operation = call->operation();
  Seat& seat = seat_of(member.id);
  if (is_succession(operation)) {
    if (abstained_.has(member.rank)) {
      return waiters_.fail(alone(std::move(call)),
                           {RDZV_PEER_FAILED,
                            fmt::format("rank {} has been reported as gone", member.rank),
                            {member.rank}});
    }
    const std::optional<local::Commitment>& commitment = call->commitment();
    if (const auto error = commitment ? commit(seat, *commitment) : std::nullopt) {
      return call->fail(*error);
    }
    seat.vote_known = seat.has_failed = true;
    // Other ranks may still be in the grow that it comes from.
    if (operation != Operation::kCommit || !commitment) {
      give_up({seat.rounds,
               {RDZV_MISMATCH,
                fmt::format("rank {} ({}) has called {}, so the job makes no more calls",
                            member.rank, parts_.self.name(), operation_name(operation)),
                {member.rank}}});
    }
    changed(kReportDelay);
  } else if (!is_round(operation) || (operation == Operation::kGrow && lacks_roster())) {
    return call->decline({RDZV_INVALID_ARGUMENT, "this rank's job cannot make that call"});
  } else if (seat.has_failed && own_ending_) {  // or it could get the result of its call before
    return waiters_.fail(alone(std::move(call)), verdict_.value_or(*own_ending_).error);
  }
  seat.timed_out = false;
  if (waiters_.calls().empty() && !lacks_roster()) waiters_.set_step(call->step());
  calling_since_ = std::min(calling_since_.value_or(now()), call->began());
  waiters_.add(std::move(call), size_);
  unreported_.insert(member.id);
  if (verdict_ || successor_ || seat.rounds < std::max(rounds_, rounds_elsewhere_)) {
    served_to_ = std::min(served_to_, member.id - 1);
    serve_.start_within(0s);
  }
  report_.start_within(waiters_.calls().size() == members_.size() ? 0ms : kReportDelay);
}

std::optional<Error> HostJob::commit(Seat& seat, const local::Commitment& commitment) {
  if (seat.committed != 0 && seat.committed != commitment.successor) {
    return Error(RDZV_INVALID_ARGUMENT, "this rank has committed to another successor");
  }
  if (!commitments_.contains(commitment.successor)) {
    uint64_t bytes = commitment.roster.size();
    for (const auto& [id, roster] : commitments_) bytes += roster.size();
    if (bytes > kMostCommittedBytes) {
      return Error(RDZV_TOO_LARGE,
                   "the successors that this job's ranks have committed to are "
                   "too large for its root to be told of them");
    }
    parts_.ledger.charge(uid(), commitments_[commitment.successor] = commitment.roster);
    knows_commitments_ =
        knows_commitments_ && successor_ && successor_->successor == commitment.successor;
  }
  seat.committed = commitment.successor;
  return std::nullopt;
}

void HostJob::abandon(const Member& member, const local::Abandon& message) {
  Seat& seat = seat_of(member.id);
  const mesh::Round from = std::max(seat.rounds, message.rounds);
  seat.rounds = message.rounds;
  seat.has_failed = has_abandoned_ = true;
  if (waiters_.take(member.id)) withdraw(from);
  const Error& error = message.error;
  const bool of_job =
      error.code == RDZV_PEER_FAILED || error.code == RDZV_TIMEOUT || error.code == RDZV_MISMATCH;
  const std::string who = fmt::format("rank {} ({})", member.rank, parts_.self.name());
  give_up(
      {from,
       {of_job ? error.code : RDZV_PEER_FAILED,
        error.code == RDZV_CANCELLED
            ? fmt::format("{} cancelled, before completing the job's call number {}", who, from + 1)
            : fmt::format("a call of {} has failed: {}", who,
                          printable(error.message.substr(0, kLongestCause))),
        of_job && error.ranks.is_within(size_) ? error.ranks : RankSet{member.rank}}});
}

void HostJob::on_timed_out(const Member& member, const mesh::Diagnosis& why) {
  Seat& seat = seat_of(member.id);
  seat.timed_out = seat.has_failed = true;
  give_up({seat.rounds,
           {RDZV_TIMEOUT,
            fmt::format("rank {} ({}) timed out waiting: {}", member.rank, parts_.self.name(),
                        why.text),
            why.missing}});
  withdraw(seat.rounds);
}

void HostJob::leave(MemberId member, mesh::Departure departure) {
  const Rank rank = members_.extract(member).mapped();
  Seat& seat = seats_.at(rank);
  seat.member = 0;
  if (waiters_.take(member)) {
    withdraw(seat.rounds);
    if (!waiters_.has_failed()) {
      waiters_.note_failure({RDZV_PEER_FAILED, fmt::format("rank {} left", rank)});
    }
  }
  count_ranks();
  const bool died = departure == mesh::Departure::kDied;
  // The next daemon reports it. A private one has none, and stops because its ranks have ended.
  if (stopping_ && !parts_.self.machine.is_private) {
    note_gone(rank, died);
    remember_.start_within(0s);
    return settle();
  }
  if (!has_members()) parts_.history.record_end(waiters_.name().job, status(), id_);
  if (departure == mesh::Departure::kCancelled && !losses_.evicted.has(rank)) {
    give_up({seat.rounds,
             {RDZV_PEER_FAILED,
              fmt::format("rank {} ({}) cancelled, before completing the job's call number {}",
                          rank, parts_.self.name(), seat.rounds + 1),
              {rank}}});
  }
  note_gone(rank, died);
  changed(died || members_.empty() || losses_.evicted.has(rank) ? 0ms : kReportDelay);
}

void HostJob::forfeit(Rank rank, bool died) {
  if (!ranks_.has(rank) || seats_.contains(rank)) return;
  seats_[rank].vote_known = true;
  note_gone(rank, died);
  changed(0s);
}

// An evicted rank lives on. It reads that before anything else, but may have read a proposal.
void HostJob::note_gone(Rank rank, bool died) {
  const Seat& seat = seats_.at(rank);
  if (!losses_.host_lost.empty()) losses_.host_lost = losses_.host_lost.without({rank});
  losses_.merge({died ? RankSet{rank} : RankSet(), died ? RankSet() : RankSet{rank}});
  const bool could_commit = losses_.evicted.has(rank) && seat.has_proposal;
  if (seat.vote_known && seat.committed == 0 && !could_commit) abstained_.merge({rank});
}

void HostJob::expel(const RankSet& evicted) {
  for (const auto& [rank, seat] : seats_) {
    if (!evicted.has(rank) || (seat.member == 0 && !away_.contains(rank))) continue;
    const Error why = error_for_evicted(rank);
    bans_.add(waiters_.name(), id_, why, {seat.process});
    if (seat.member == 0) {
      shut_out(rank);
    } else {
      parts_.scheduler.post([expel = expel_, member = seat.member, why] { expel(member, why); });
    }
  }
}

Error HostJob::error_for_evicted(Rank rank) const {
  return {RDZV_EVICTED,
          fmt::format("rank {} of {} was evicted{}", rank, job_title(waiters_.name().job, ""),
                      eviction_),
          {rank}};
}

// Data of a round that can no longer succeed must not hold up the word that says so.
void HostJob::withdraw(mesh::Round round) {
  if (transfer_) cancel_data();
  drop_transfer();
  parts_.peers.cancel_payloads(root(), uid(), id_, round);
  changed(0s);
}

void HostJob::give_up(const mesh::Ending& why) {
  if (covers(own_ending_, why.round)) return;
  own_ending_ = why;
  if (!covers(verdict_, why.round)) changed(0s);
  recharge();
}

void HostJob::watch(const SharedRequest& request, const local::Watch& message) {
  const bool is_news = !watchers_.waiting_since() || watchers_.empty();
  watchers_.add(request, from_ms(message.wait_ms), is_known_ || search_.is_overdue());
  is_news ? changed(0s) : recharge();
}

void HostJob::unwatch(Handle connection) {
  if (watchers_.remove(connection)) settle();
}

void HostJob::stop() {
  stopping_ = true;
  if (has_members()) remember();
  settle();
}

void HostJob::recharge() {
  charge_.set(3 * sizeof(*this) + (seats_.size() + watchers_.size()) * kBytesPerSeat +
              ranks_.footprint() + losses_.footprint() + abstained_.footprint() + eviction_.size() +
              footprint(own_ending_) + footprint(verdict_) +
              (orphaned_ ? footprint(*orphaned_) : 0) + roster_.footprint() + placement_bytes_ +
              partner_bytes_ + first_root_.name.size() +
              first_root_.addresses.size() * sizeof(Address) +
              (successor_ ? successor_->survivors.footprint() : 0));
}

JobStatus HostJob::status() const {
  JobState state = has_members() ? JobState::kIdle : JobState::kDone;
  if (waiters_.has_failed() || has_abandoned_) state = JobState::kFailed;
  if (!waiters_.calls().empty()) state = is_moving() ? JobState::kExchanging : JobState::kWaiting;
  JobStatus job = waiters_.describe(state);
  if (state == JobState::kFailed && job.detail.empty()) {
    if (const auto ending = ending_for(0)) job.detail = ending->error.message;
  }
  job.size = size_;
  job.rounds = rounds_;
  job.local_ranks = ranks_;
  for (const auto& [rank, watch] : away_)
    job.processes.push_back({rank, seats_.at(rank).process.pid});
  return job;
}

}  // namespace rdzv
