#include "daemon/core/group/attendance.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text.hpp"
#include "daemon/core/group/view.hpp"
#include "daemon/core/report/wording.hpp"

namespace rdzv {
namespace {

// A report waits this long for the host's other ranks to do the same.
constexpr Duration kReportDelay = 20ms;
// A watch lasts at least this long, so that a rank which polls often costs the root nothing.
constexpr Duration kShortestWatch = 1s;
constexpr size_t kBytesPerAttendee = 256;
constexpr size_t kLongestCause = 2048;

}  // namespace

Attendance::Attendance(const HostParts& parts, const Surroundings& net, Setup setup)
    : parts_(parts),
      io_(net.io),
      id_(setup.id),
      size_(setup.size),
      index_(setup.index),
      ranks_(std::move(setup.ranks)),
      root_label_(std::move(setup.root_label)),
      ended_(std::move(setup.ended)),
      charge_(parts.ledger, setup.name.uid),
      waiters_(parts, *this, setup.name),
      search_(net, parts.ledger, parts.peers, uid(), std::move(setup.root), setup.session != 0,
              {[this] { return hosts(); }, [this](mesh::DaemonId before) { on_new_root(before); }}),
      session_(setup.session),
      in_session_(session_ != 0),
      heard_(in_session_),
      report_(parts.scheduler, uid(), [this] { report(); }),
      serve_(parts.scheduler, uid(), [this] { serve(); }),
      tell_(parts.scheduler, uid(), [this] { tell_watchers(); }),
      lapse_(parts.scheduler, uid(), [this] { changed(0s); }),
      give_up_(parts.scheduler, uid(), [this] {
        finished_ = true;
        parts_.scheduler.post(ended_);
      }) {
  recharge();
}

std::optional<Error> Attendance::check_return(Rank rank) const {
  if (!ranks_.has(rank)) return Error(RDZV_INVALID_RANK, "that rank is on another host", {rank});
  if (!by_rank_.contains(rank)) return std::nullopt;
  return Error(RDZV_DUPLICATE_RANK, fmt::format("rank {} is connected already", rank), {rank});
}

void Attendance::add(const Member& member, mesh::Round rounds) {
  members_[member.id] = {member.rank, rounds};
  by_rank_[member.rank] = member.id;
  rounds_ = std::max(rounds_, rounds);
  if (!holding_) holding_.emplace(parts_.ledger, uid(), Ledger::Resource::kJob, quota_key(id_));
  recharge();
  if (!in_session_) changed(kReportDelay);
}

void Attendance::call(OwnedCall call) {
  const MemberId member = call->member().id;
  Present& present = members_.at(member);
  if (const auto& commitment = call->commitment()) {
    present.committed = commitment->successor;
    const bool added = commitments_.emplace(commitment->successor, commitment->roster).second;
    parts_.ledger.charge(uid(), commitment->roster);
    if (added) knows_commitments_ = successor_ && successor_->successor == commitment->successor;
  }
  if (waiters_.calls().empty()) waiters_.set_step(call->step());
  wait_began_ = std::min(wait_began_.value_or(now()), call->began());
  waiters_.add(std::move(call), size_);
  served_to_ = std::min(served_to_, member - 1);
  serve_.start_within(0s);
  changed(waiters_.calls().size() == members_.size() ? 0s : kReportDelay);
}

void Attendance::abandon(const Member& member, const local::Abandon& message) {
  members_.at(member.id).rounds = message.rounds;
  has_abandoned_ = true;
  if (waiters_.take(member.id)) changed(0s);
  if (failure_) return;
  const Error& error = message.error;
  const bool of_job =
      error.code == RDZV_PEER_FAILED || error.code == RDZV_TIMEOUT || error.code == RDZV_MISMATCH;
  const std::string who = fmt::format("rank {} ({})", member.rank, parts_.self.name());
  give_up({of_job ? error.code : RDZV_PEER_FAILED,
           error.code == RDZV_CANCELLED
               ? who + " cancelled"
               : fmt::format("a call of {} has failed: {}", who,
                             printable(error.message.substr(0, kLongestCause))),
           of_job && error.ranks.is_within(size_) ? error.ranks : RankSet{member.rank}});
}

void Attendance::give_up(const Error& why) {
  if (!failure_ && !in_session_) changed(0s);
  fail(why);
}

void Attendance::on_timed_out(const Member& member, const mesh::Diagnosis& why) {
  fail(
      {RDZV_TIMEOUT,
       fmt::format("rank {} ({}) timed out waiting: {}", member.rank, parts_.self.name(), why.text),
       why.missing});
  changed(0s);
}

void Attendance::leave(MemberId member, mesh::Departure departure) {
  const Rank rank = members_.extract(member).mapped().rank;
  by_rank_.erase(rank);
  waiters_.take(member);
  if (members_.empty()) holding_.reset();
  if (stopped_) return;
  if (members_.empty() && !in_session_) {
    parts_.history.record_end(waiters_.name().job, status(), id_);
  }
  const bool died = departure == mesh::Departure::kDied;
  losses_.merge({died ? RankSet{rank} : RankSet(), died ? RankSet() : RankSet{rank}});
  recharge();
  changed(died || members_.empty() ? 0s : kReportDelay);
}

void Attendance::note_absent(const RankSet& ranks) {
  losses_.merge({.left = ranks});
  changed(0s);
}

void Attendance::watch(const SharedRequest& request, const local::Watch& message) {
  const Time until = now() + std::max(from_ms(message.wait_ms), kShortestWatch);
  Watcher& watcher = watchers_[request->connection()] = {request, until, true};
  recharge();
  if (!wait_began_ || finished_) {
    wait_began_ = now();
    changed(0s);
  } else {
    lapse_.start_within(until - now());
  }
  // A poll should not miss what the root is about to say.
  if (!heard_ && !search_.is_overdue()) return changed(0s);
  watcher.awaits_answer = false;
  watcher.told = losses_.all().count();
  request->reply(local::Lost{losses_, true});
}

void Attendance::unwatch(Handle connection) {
  if (watchers_.erase(connection) != 0) changed(members_.empty() ? 0s : kReportDelay);
}

void Attendance::fail_watches(const Error& why) {
  if (watchers_.empty()) return;
  for (const auto& [connection, watcher] : std::exchange(watchers_, {})) watcher.request->fail(why);
  changed(0s);
}

void Attendance::set_roster(Bytes roster) {
  roster_ = std::move(roster);
  parts_.ledger.charge(uid(), roster_);
}

std::vector<OwnedCall> Attendance::release(mesh::DaemonId from, const mesh::Start& start) {
  session_ = start.job;
  const auto is_ready = [&](const auto& entry) {
    return !is_succession(entry.second->operation()) &&
           members_.at(entry.first).rounds == start.lasting->resumed_from;
  };
  const auto& calls = waiters_.calls();
  if (from != root() || failure_ || in_session_ || digest_of(start.name.job) != digest() ||
      calls.size() != start.seats.size() || calls.size() != ranks_.count() ||
      !std::all_of(calls.begin(), calls.end(), is_ready)) {
    changed(0s);
    return {};
  }
  in_session_ = true;
  std::vector<OwnedCall> released = waiters_.take_all();
  changed(kReportDelay);
  return released;
}

void Attendance::on_completed() {
  for (auto& [member, present] : members_) rounds_ = std::max(rounds_, ++present.rounds);
}

void Attendance::on_over(const Error& why) {
  if (!failure_) failure_ = why;
  heard_ = heard_ && why.ranks.without(losses_.all()).empty();
  if (!heard_ && wait_began_) changed(0s);
  recharge();
}

void Attendance::on_suspended(std::vector<OwnedCall> calls, const std::optional<Error>& failure) {
  in_session_ = false;
  if (failure) fail(*failure);
  for (OwnedCall& each : calls) call(std::move(each));
  changed(0s);
}

void Attendance::handle(const mesh::WantRoster& /*message*/) {
  wants_roster_ = true;
  changed(0s);
}

void Attendance::handle(const mesh::Standing& message) {
  if (!message.losses.is_within(size_)) return;
  heard_ = true;
  rounds_elsewhere_ = std::max(rounds_elsewhere_, message.rounds);
  if (message.failure && !failure_) {
    if (!message.losses.host_lost.empty()) failed_at_stand_in_ = search_.skipped();
    fail(*message.failure);
  }
  served_to_ = 0;
  serve_.start_within(0s);
  learn(message.losses);
}

void Attendance::learn(const Losses& losses) {
  const Losses before = losses_;
  losses_.merge(losses);
  recharge();
  tell_.start_within(0s);
  if (losses_ == before || members_.empty() || (successor_ && successor_->decided)) return;
  io_.log(LogLevel::kInfo, "loss", loss_report(waiters_.name(), losses_));
}

void Attendance::handle(const mesh::Successor& message) {
  if (successor_ && successor_->decided) return;
  if (message.refusal) {
    std::vector<MemberId> refused;
    for (const auto& [member, call] : waiters_.calls()) {
      if (is_succession(call->operation())) refused.push_back(member);
    }
    std::vector<OwnedCall> calls;
    calls.reserve(refused.size());
    for (const MemberId member : refused) calls.push_back(waiters_.take(member));
    waiters_.fail(std::move(calls), *message.refusal);
    return changed(0s);
  }
  successor_ = message;
  parts_.ledger.charge(uid(), successor_->roster);
  recharge();
  served_to_ = 0;
  serve_.start_within(0s);
}

void Attendance::fail(const Error& why) {
  if (!failure_) failure_ = why;
  recharge();
  served_to_ = 0;
  serve_.start_within(0s);
}

// Ends the calls whose outcome is known.
void Attendance::serve() {
  const size_t before = waiters_.calls().size();
  std::vector<OwnedCall> passed;
  std::vector<OwnedCall> failed;
  for (auto at = waiters_.calls().upper_bound(served_to_);
       at != waiters_.calls().end() && !serve_.tired();) {
    const auto& [member, call] = *at++;
    served_to_ = member;
    serve_.spend(kEffortPerItem);
    Present& present = members_.at(member);
    if (is_succession(call->operation())) {
      serve_successor(served_to_);
    } else if (call->operation() == Operation::kBarrier && present.rounds < rounds_elsewhere_) {
      rounds_ = std::max(rounds_, ++present.rounds);  // a rank has passed it, so all had come
      passed.push_back(waiters_.take(served_to_));
    } else if (failure_) {
      failed.push_back(waiters_.take(served_to_));
    }
  }
  if (serve_.tired()) serve_.start(0s);
  parts_.outcomes.succeed(std::move(passed), {}, {});
  if (failure_) waiters_.fail(std::move(failed), *failure_);
  if (waiters_.calls().size() != before) changed(kReportDelay);
}

void Attendance::serve_successor(MemberId member) {
  if (!successor_) return;
  const Present& present = members_.at(member);
  if (!successor_->survivors.has(present.rank)) {
    if (!successor_->decided) return;
    return waiters_.fail(alone(waiters_.take(member)),
                         {RDZV_PEER_FAILED,
                          fmt::format("{} went on without rank {}, which had been given up as lost",
                                      successor_->survivors.text(), present.rank),
                          {present.rank}});
  }
  if (!successor_->decided && present.committed != 0) return;
  serve_.spend(kEffortPerMessage + successor_->roster.size() * kEffortPerByte);
  waiters_.take(member)->tell(local::Successor{successor_->roster, successor_->decided});
}

void Attendance::tell_watchers() {
  const uint64_t count = losses_.all().count();
  for (auto& [connection, watcher] : watchers_) {
    if (!watcher.awaits_answer && watcher.told == count) continue;
    if (tell_.tired()) return tell_.start(0s);
    tell_.spend(kEffortPerMessage + 8 * losses_.footprint() * kEffortPerByte);
    watcher.told = count;
    watcher.request->reply(local::Lost{losses_, std::exchange(watcher.awaits_answer, false)});
  }
}

void Attendance::on_new_root(mesh::DaemonId before) {
  if (before != 0) send(before, {.job = id_, .uid = uid(), .host = index_});
  heard_ = wants_roster_ = knows_commitments_ = false;
  if (successor_ && !successor_->decided) successor_.reset();
  waiters_.forget_report();
  changed(0s);
}

std::vector<mesh::Daemon> Attendance::hosts() const {
  std::vector<mesh::Daemon> daemons;
  if (roster_.empty()) return daemons;
  try {
    for (Roster::Host& host : decode_roster(roster_).hosts) {
      daemons.push_back(std::move(host.daemon));
    }
  } catch (const ParseError&) {  // NOLINT(bugprone-empty-catch): then no host can stand in
  }
  return daemons;
}

void Attendance::changed(Duration delay) {
  unreported_ = true;
  finished_ = false;
  give_up_.stop();
  report_.start_within(delay);
}

void Attendance::report() {
  report_.stop();
  Time watched_until = Time::min();
  for (const auto& [connection, watcher] : watchers_) {
    watched_until = std::max(watched_until, watcher.until);
  }
  watched_until > now() ? lapse_.start_at(watched_until) : lapse_.stop();
  if (waiters_.calls().empty()) waiters_.take_all();
  if (waiters_.calls().empty() && watched_until <= now()) wait_began_.reset();
  search_.set_wait(wait_began_);

  const bool stays = !members_.empty() || !watchers_.empty();
  if (!stays) give_up_.start(root() != 0 ? 0s : 3 * parts_.self.settings.peer_timeout);
  if (root() == 0 || stopped_) return;
  unreported_ = false;
  mesh::Attend message{id_, uid(), index_, stays, search_.skipped(), session_};
  for (const auto& [member, present] : members_) {
    mesh::Attendee& attendee = message.members.emplace_back(
        mesh::Attendee{present.rank, present.rounds, std::nullopt, present.committed});
    const auto call = waiters_.calls().find(member);
    if (call != waiters_.calls().end()) attendee.call = call->second->arrival();
  }
  if (wait_began_) message.waited_ms = to_ms(now() - *wait_began_);
  message.losses = {losses_.died, losses_.left};
  message.failure = failure_for(search_.skipped());
  if (!std::exchange(knows_commitments_, true)) {
    for (const auto& [id, roster] : commitments_) message.commitments.push_back(roster);
  }
  if (std::exchange(wants_roster_, false)) message.roster = roster_;
  message.wants_standing = !heard_ && wait_began_;
  report_.spend(kEffortPerMessage + (members_.size() + watchers_.size()) * 4 * kEffortPerItem);
  send(root(), std::move(message));
}

void Attendance::send(mesh::DaemonId to, mesh::Attend message) {
  const Pace pace = wait_began_ || !losses_.died.empty() ? Pace() : Pace::leisurely();
  if (digest().empty()) return parts_.peers.send(to, uid(), std::move(message), pace);
  parts_.peers.send(to, uid(), mesh::AttendWithSecret{std::string(digest()), std::move(message)},
                    pace);
}

// A stand-in's verdict on other hosts may only mean that this one was cut off.
std::optional<Error> Attendance::failure_for(uint32_t skipped) const {
  if (skipped >= failed_at_stand_in_) return failure_;
  return Error(RDZV_PEER_FAILED,
               fmt::format("{} ({}) lost touch with the job's root while waiting, and gave it up",
                           ranks_.text(), parts_.self.name()),
               ranks_);
}

mesh::Found Attendance::findings() const {
  return {id_, uid(), {losses_.died, losses_.left}, failure_for(0)};
}

void Attendance::prepare(mesh::Ask& ask) {
  if (unreported_) report();
  ask.job = id_;
}

RootLabel Attendance::root_label() const {
  if (search_.skipped() == 0) return root_label_;
  return {search_.daemon().name, ", standing in for " + root_label_.name};
}

void Attendance::recharge() {
  charge_.set(3 * sizeof(*this) + (members_.size() + watchers_.size()) * kBytesPerAttendee +
              ranks_.footprint() + losses_.footprint() + (failure_ ? footprint(*failure_) : 0) +
              (successor_ ? successor_->survivors.footprint() : 0));
}

JobStatus Attendance::status() const {
  JobState state = members_.empty() ? JobState::kDone : JobState::kIdle;
  if (waiters_.has_failed() || has_abandoned_) state = JobState::kFailed;
  if (!waiters_.calls().empty()) state = JobState::kWaiting;
  JobStatus job = waiters_.describe(state);
  if (state == JobState::kFailed && job.detail.empty() && failure_) job.detail = failure_->message;
  job.size = size_;
  job.rounds = rounds_;
  job.local_ranks = ranks_;
  return job;
}

}  // namespace rdzv
