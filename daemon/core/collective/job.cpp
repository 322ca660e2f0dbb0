#include "daemon/core/collective/job.hpp"

#include <fmt/core.h>

#include <utility>

namespace rdzv {

Job::Job(const HostParts& parts, mesh::DaemonId root, const mesh::Start& start,
         PendingJobs::Handover handover, std::weak_ptr<Attendance> attendance,
         std::unique_ptr<Inbox> inbox, std::function<void()> ended)
    : parts_(parts),
      ended_(std::move(ended)),
      membership_(parts, root, std::move(handover.root_label), start, handover.calls),
      lasting_(start.lasting),
      gathers_(start.gathers),
      gathers_first_(start.first != mesh::FirstRound::kTransfer),
      tree_(handover.tree),
      attendance_(std::move(attendance)),
      waiters_(parts, *this, start.name),
      schedule_(start.index, start.hosts, start.radix),
      charge_(parts.ledger, uid(), 2 * sizeof(Job)),
      inbox_(std::move(inbox)),
      arrivals_(parts.scheduler, uid(), [this] { report_arrivals(); }),
      trouble_(parts.scheduler, uid(), [this] { report_trouble(); }),
      work_(parts.scheduler, uid(), [this] { work(); }) {
  add_partners(start.partners);
  if (!is_first() && !handover.calls.empty()) waiters_.set_step(handover.calls[0]->step());
  for (OwnedCall& call : handover.calls) waiters_.add(std::move(call), start.size);
}

void Job::drop_transfer() {
  routine_ = {};
  transfer_.reset();
  work_.stop();
  inbox_->begin(UINT32_MAX);
  parts_.peers.cancel_payloads(root(), membership_.id(), round_);
}

void Job::cancel_data() {
  for (const auto& [partner, index] : std::exchange(undelivered_, {})) {
    parts_.peers.cancel_data(partner, uid(), membership_.id());
  }
}

void Job::leave(MemberId member, mesh::Departure departure) {
  const auto found = membership_.members().find(member);
  if (found == membership_.members().end()) return;
  const Rank rank = found->second;
  depart(rank, departure);
  if (waiters_.take(member) && !waiters_.has_failed()) {
    waiters_.note_failure({RDZV_PEER_FAILED, fmt::format("rank {} left", rank)});
  }
  membership_.remove(member);
  if (membership_.members().empty()) {
    waiters_.take_all();
    parts_.history.record_end(waiters_.name().job, status(), membership_.job());
  }
  settle();
}

void Job::on_timed_out(const Member& member, const mesh::Diagnosis& /*why*/) {
  leave(member.id, mesh::Departure::kTimedOut);
}

// Data of a round that can no longer succeed must not hold up the word that says so.
void Job::depart(Rank rank, mesh::Departure departure) {
  if (!is_active() && (is_over() || departure != mesh::Departure::kDied)) return;
  // Calling the data back can replace a stuck link, and then neither end sees what was wrong.
  std::string problem = departure == mesh::Departure::kTimedOut ? root_problem() : "";
  report_arrivals();
  if (transfer_) cancel_data();
  drop_transfer();
  // At a job's end, every host says this.
  const bool in_passing =
      departure == mesh::Departure::kLeft && waiters_.calls().empty() && round_ != 0;
  membership_.depart(round_, rank, departure, std::move(problem),
                     in_passing ? Pace::leisurely() : Pace());
}

void Job::give_up(const Error& why) {
  if (is_active()) abort(why);
}

void Job::abort(const Error& error) {
  if (transfer_) cancel_data();
  drop_transfer();
  membership_.abort(round_, schedule_.self(), error);
}

void Job::stop() {
  stopping_ = true;
  if (!is_moving()) depart(membership_.ranks().front(), mesh::Departure::kDaemonStopped);
}

void Job::on_end(const mesh::End& end) {
  if (!membership_.take_end(end)) return;
  if (end.round <= sent_round_) cancel_data();
  if (is_over()) {
    drop_transfer();
    arrivals_.stop();
    if (end.sequel == mesh::Sequel::kNone || attendance_.expired()) {
      waiters_.fail(waiters_.take_all(), end.error);
    }
  }
  settle();
}

void Job::on_delivered(mesh::DaemonId to) {
  if (undelivered_.erase(to) != 0) settle();
}

void Job::on_lost(const PeerLoss& loss) {
  if (loss.peer == root()) {
    on_end({membership_.id(), round_, membership_.lose_root(loss, placement().get()),
            lasting_ ? mesh::Sequel::kRepeat : mesh::Sequel::kNone});
  }
  if (loss.kind != PeerLoss::Kind::kGone) return;
  const auto partner = undelivered_.extract(loss.peer);
  if (!partner) return;
  membership_.abort(sent_round_, partner.mapped(),
                    {RDZV_PEER_FAILED, fmt::format("{} could not deliver its data: {}",
                                                   parts_.self.name(), loss.reason)});
  settle();
}

void Job::conclude() {
  const auto attendance = std::exchange(attendance_, {}).lock();
  if (!attendance) return;
  const mesh::End& end = *membership_.end();
  if (end.sequel == mesh::Sequel::kNone) return attendance->on_over(end.error);
  // Until the first round has moved, the ranks have no roster to come back with.
  const bool fails = round_ == end.round && (is_first() || end.sequel != mesh::Sequel::kRepeat);
  while (!membership_.members().empty()) membership_.remove(membership_.members().begin()->first);
  attendance->on_suspended(waiters_.take_all(), fails ? std::optional(end.error) : std::nullopt);
}

void Job::settle() {
  using State = Membership::State;
  if (is_over()) conclude();
  if (membership_.state() != State::kDone && is_over() && undelivered_.empty())
    membership_.finish();
  if (membership_.state() != State::kDone || !membership_.members().empty()) return;
  parts_.scheduler.post(ended_);
}

void Job::prepare(mesh::Ask& ask) {
  // The root must hear of every local arrival before it says who is missing.
  report_arrivals();
  ask.job = membership_.id();
  ask.round = round_;
  if (!transfer_) return;
  ask.awaited = transfer_->awaited();
  ask.trouble = trouble();
}

JobStatus Job::status() const {
  JobState state = is_moving() ? JobState::kExchanging : JobState::kWaiting;
  if (waiters_.calls().empty()) state = JobState::kIdle;
  if (membership_.members().empty()) state = JobState::kDone;
  if (waiters_.has_failed()) state = JobState::kFailed;
  JobStatus job = waiters_.describe(state);
  job.size = membership_.size();
  job.rounds = round_ + (lasting_ ? lasting_->resumed_from.value_or(0) : 0);
  job.local_ranks = membership_.ranks();
  return job;
}

}  // namespace rdzv
