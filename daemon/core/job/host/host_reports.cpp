// What a host tells a job's root, what it hears back, and when it has no more to say.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "daemon/core/job/host/host_job.hpp"
#include "daemon/core/report/wording.hpp"

namespace rdzv {

bool HostJob::is_needed() const {
  if (!undelivered_.empty()) return true;
  return stopping_ ? is_moving() : has_members() || !watchers_.empty();
}

void HostJob::changed(Duration delay) {
  has_changed_ = true;
  finished_ = false;
  finish_.stop();
  report_.start_within(delay);
  recharge();
}

// For after calls have ended, or whatever else may have left this host with nothing to wait for.
void HostJob::settle() {
  if (waiters_.calls().empty() && calling_since_) {
    waiters_.take_all();
    calling_since_.reset();
  }
  const std::optional<Time>& watching = watchers_.waiting_since();
  search_.set_wait(calling_since_ && watching ? std::min(calling_since_, watching)
                   : calling_since_           ? calling_since_
                                              : watching);
  if (is_needed() != stays_) changed(0s);
  recharge();
}

void HostJob::report() {
  settle();
  report_.stop();
  stays_ = is_needed();
  // The survivors may need to know that these ranks abstain, also from another root.
  const bool lingers =
      root() == 0 || ranks_.without(losses_.died).without(losses_.evicted) != ranks_;
  if (stays_) {
    unneeded_since_.reset();
  } else {
    is_known_ = false;
    const Time since = unneeded_since_.emplace(unneeded_since_.value_or(now()));
    finish_.start_at(lingers ? std::max(since + parts_.self.settings.peer_timeout * 3 / 10, now())
                             : now());
  }
  const bool is_last_word = !stays_ && !lingers && !stopping_;
  if (has_changed_ && !is_last_word) remember();
  if (is_last_word) {
    job_memo_.forget();
    ranks_memo_.forget();
    is_remembered_ = false;
    remember_.stop();
  }
  if (root() == 0) return;
  if (std::exchange(has_changed_, false)) {
    mesh::HostState message = state();
    if (!std::exchange(knows_commitments_, true)) {
      for (const auto& [id, roster] : commitments_) message.commitments.push_back(roster);
    }
    if (std::exchange(wants_roster_, false)) message.roster = Bytes(std::string(roster_.view()));
    report_.spend(kEffortPerMessage + seats_.size() * 4 * kEffortPerItem);
    // At a job's end, every host says this.
    const bool in_passing = !calling_since_ && !message.watching && !message.ending && !stopping_ &&
                            losses_.died.empty() && !lacks_roster() && !waiters_.has_failed();
    parts_.peers.send(root(), uid(), std::move(message), in_passing ? Pace::leisurely() : Pace());
  }
  if (is_known_ && !transfer_ && (!stopping_ || lacks_roster())) send_arrivals();
}

void HostJob::finish() {
  const Time latest = unneeded_since_.value_or(now()) + 3 * parts_.self.settings.peer_timeout;
  if (now() < latest && !root_problem().empty()) return finish_.start_at(latest);
  finished_ = true;
  parts_.scheduler.post(ended_);
}

mesh::HostState HostJob::state() const {
  mesh::HostState state{.job = id_,
                        .uid = uid(),
                        .secret = std::string(secret()),
                        .host = index_,
                        .rounds = rounds_,
                        .stays = stays_,
                        .moving = transfer_ != nullptr,
                        .watching = watchers_.waiting_since().has_value(),
                        .skipped = search_.skipped(),
                        .losses = losses_.certain(),
                        .abstained = abstained_,
                        .ending = ending_for(search_.skipped())};
  for (const auto& [rank, seat] : seats_) {
    using mesh::Activity;
    const Activity activity = !seat.rounds_known                       ? Activity::kAway
                              : seat.member == 0                       ? Activity::kGone
                              : waiters_.calls().contains(seat.member) ? Activity::kCalling
                                                                       : Activity::kIdle;
    state.ranks.push_back({rank, seat.rounds, activity, seat.committed, seat.timed_out});
  }
  return state;
}

// A stand-in's verdict on most other hosts may only mean that this one was cut off.
std::optional<mesh::Ending> HostJob::ending_for(uint32_t skipped) const {
  if (!verdict_ || (own_ending_ && own_ending_->round < verdict_->round)) return own_ending_;
  if (skipped >= verdict_of_stand_in_) return verdict_;
  return mesh::Ending{
      verdict_->round,
      {RDZV_PEER_FAILED,
       fmt::format("{} ({}) lost touch with the job's root while waiting, and gave it up",
                   ranks_.text(), parts_.self.name()),
       ranks_}};
}

mesh::Found HostJob::findings() const {
  return {id_, uid(), rounds_, losses_.certain(), ending_for(0), abstained_};
}

RootLabel HostJob::root_label() const {
  if (search_.skipped() == 0) return root_label_;
  return {search_.daemon().name, ", standing in for " + root_label_.name};
}

void HostJob::handle(const mesh::WantRoster& /*message*/) {
  wants_roster_ = true;
  changed(0s);
}

void HostJob::handle(const mesh::RootState& message) {
  if (!message.losses.is_within(size_) || !message.abstained.is_within(size_)) return;
  if (message.first && stays_) {
    is_known_ = true;
    arrive_again();
  }
  rounds_elsewhere_ = std::max(rounds_elsewhere_, message.rounds);
  if (message.ending && !covers(verdict_, message.ending->round)) {
    const bool lost_most = 2 * message.losses.host_lost.count() >= size_;
    verdict_of_stand_in_ = lost_most ? search_.skipped() : 0;
    take_verdict(*message.ending);
  }
  serve_all();

  const Losses before = losses_;
  if (!message.eviction.empty()) eviction_ = message.eviction.substr(0, kLongestCause);
  const RankSet& evicted = message.losses.evicted;
  if (!evicted.empty()) losses_.host_lost = losses_.host_lost.without(evicted);
  losses_.merge(message.losses);
  abstained_.merge(message.abstained);
  if (!evicted.empty()) expel(evicted);
  remember_soon();
  recharge();
  watchers_.tell();
  if (losses_ == before || members_.empty() || has_successor()) return;
  io_.log(LogLevel::kInfo, "loss", loss_report(waiters_.name(), losses_));
}

void HostJob::take_verdict(const mesh::Ending& verdict) {
  if (covers(verdict_, verdict.round)) return;
  verdict_ = verdict;
  if (verdict.round <= attempt_round_) cancel_data();
  if (verdict.round <= rounds_) drop_transfer();
  parts_.peers.cancel_payloads(root(), uid(), id_, verdict.round);
  serve_all();
  settle();
}

void HostJob::on_lost(const PeerLoss& loss) {
  if (loss.peer == root()) {
    search_.on_lost(loss);
    is_known_ = false;
    if (transfer_) {
      orphaned_ = error_for_root(loss);
      await_data();
    } else if (lacks_roster()) {
      take_verdict({0, error_for_root(loss)});
    }
  }
  const auto partner = undelivered_.find(loss.peer);
  if (loss.kind != PeerLoss::Kind::kGone || partner == undelivered_.end()) return;
  parts_.peers.send(root(), uid(),
                    mesh::Undelivered{id_, uid(), attempt_, partner->second,
                                      fmt::format("{} could not deliver its data: {}",
                                                  parts_.self.name(), loss.reason)});
  undelivered_.erase(partner);
  settle();
}

Error HostJob::error_for_root(const PeerLoss& loss) const {
  if (loss.kind == PeerLoss::Kind::kGone) {
    return {RDZV_PEER_FAILED, "its root was lost: " + loss.reason};
  }
  return {RDZV_PEER_FAILED,
          fmt::format("this host was cut off from its root, which ended the job for the loss of "
                      "{}: {}",
                      ranks_.text(), loss.reason),
          ranks_};
}

void HostJob::on_new_root(mesh::DaemonId before) {
  if (before != 0) {
    remember();
    mesh::HostState last = state();
    last.stays = false;
    parts_.peers.send(former_root_ = before, uid(), std::move(last));
  }
  if (transfer_ && !orphaned_) {
    orphaned_.emplace(RDZV_PEER_FAILED, "its root changed");
    await_data();
  }
  if (std::exchange(has_stand_in_, search_.skipped() != 0) || has_stand_in_) {
    for (auto& [rank, seat] : seats_) seat.knows_root = false;
  }
  is_known_ = wants_roster_ = knows_commitments_ = false;
  if (successor_ && !successor_->decided) successor_.reset();
  waiters_.forget_report();
  changed(0s);
}

std::vector<mesh::Daemon> HostJob::hosts() const {
  std::vector<mesh::Daemon> daemons;
  if (lacks_roster()) return daemons;
  try {
    for (Roster::Host& host : decode_roster(roster_).hosts) {
      daemons.push_back(std::move(host.daemon));
    }
  } catch (const ParseError&) {  // NOLINT(bugprone-empty-catch): then no host can stand in
  }
  return daemons;
}

}  // namespace rdzv
