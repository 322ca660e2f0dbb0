#include "daemon/core/job/host/pending_job.hpp"

#include <utility>

#include "daemon/core/job/host/tree.hpp"
#include "daemon/core/report/findings.hpp"
#include "daemon/core/report/wording.hpp"
#include "proto/evidence.hpp"

namespace rdzv {
namespace {

constexpr Duration kAnnouncementDelay = 3ms;
constexpr size_t kMostClaimsAtOnce = 512;
// With its route, and the search for its root.
constexpr size_t kPendingJobBytes = 4096;

}  // namespace

PendingJob::PendingJob(const HostParts& parts, Routes& routes, NearMisses& near_misses, Setup setup)
    : parts_(parts),
      routes_(routes),
      near_misses_(near_misses),
      evidence_(std::move(setup.evidence)),
      root_is_default_(setup.root_is_default),
      tree_(setup.tree),
      emptied_(std::move(setup.emptied)),
      waiters_(parts, *this, setup.name),
      holding_(parts.ledger, setup.name.uid, Ledger::Resource::kJob, std::move(setup.quota_key)),
      charge_(parts.ledger, setup.name.uid,
              kPendingJobBytes + 3 * setup.name.job.size() + 5 * evidence_.size()),
      listed_(near_misses, setup.name, [this] { return sighting(); }),
      route_(routes.to(setup.name.uid, setup.root, setup.bypass)),
      announce_(parts.scheduler, setup.name.uid, [this] { announce(); }),
      watch_(*route_, announce_) {}

void PendingJob::add(const local::PackedJoinMesh& join, OwnedCall call, uint32_t expected) {
  const Member member = call->member();
  if (!by_ticket_.emplace(join.ticket, member.id).second) {
    return call->fail({RDZV_INVALID_ARGUMENT, "another connection holds the same ticket"});
  }
  claims_[member.id] = {{member.rank, join.ticket},
                        join.member.size,
                        join.member.command,
                        join.member.age,
                        parts_.scheduler.now()};
  if (unannounced_.size() > 2 * claims_.size()) {
    std::erase_if(unannounced_, [&](MemberId each) { return !claims_.contains(each); });
  }
  unannounced_.push_back(member.id);
  if (placement_.empty() && lists_hosts(join.member.placement)) placement_ = join.member.placement;
  waiters_.add(std::move(call), join.member.size);
  announce_.start_within(claims_.size() >= expected ? 0ms : kAnnouncementDelay);
}

void PendingJob::leave(MemberId member, mesh::Departure departure) {
  const auto claim = claims_.find(member);
  if (claim == claims_.end()) return;
  withdraw(claim->second, departure);
  waiters_.take(member);
  if (claims_.size() == 1 && waiters_.has_failed()) {
    parts_.history.record_end(waiters_.name().job, describe(JobState::kFailed));
  }
  remove(member);
}

OwnedCall PendingJob::release(const mesh::Seat& seat) {
  const auto found = by_ticket_.find(seat.ticket);
  if (found == by_ticket_.end() || claims_.at(found->second).seat.rank != seat.rank) return nullptr;
  const MemberId member = found->second;
  remove(member);
  return waiters_.take(member);
}

void PendingJob::on_refuse(const mesh::Refuse& refusal) {
  const auto found = by_ticket_.find(refusal.seat.ticket);
  if (found == by_ticket_.end()) return;
  claims_.at(found->second).state = ClaimState::kNew;
  turn_away(found->second, refusal.error);
}

void PendingJob::on_root_lost() {
  leave_root();
  announce_.start(0s);
}

void PendingJob::turn_all_away(const Error& error) {
  waiters_.fail(waiters_.take_all(), error);
  while (!empty()) leave(claims_.begin()->first, mesh::Departure::kLeft);
}

bool PendingJob::is_meant(const mesh::JobName& name) const {
  return name.evidence == evidence_ ||
         !first_difference(read_evidence(name.evidence), read_evidence(evidence_));
}

RootLabel PendingJob::root_label() const {
  const HostPort& host = route_->host;
  if (host.host.empty()) {
    return {parts_.self.name(), root_is_default_ ? ", the local daemon, by default" : ""};
  }
  return {HostPort{host.host, host.port != 0 ? host.port : parts_.self.port()}.text(),
          root_is_default_ ? ", the configured default" : ""};
}

std::string PendingJob::root_problem() const {
  if (root_ != 0) return parts_.peers.problem(root_);
  return route_->locator ? route_->locator->problem() : "it has not been reached yet";
}

// The root must hear of every local arrival before it says who is missing.
void PendingJob::prepare(mesh::Ask& ask) {
  ask.name.evidence = evidence_;
  if (root_ != 0 && root_ == route_->id && !unannounced_.empty()) announce();
}

void PendingJob::annotate(mesh::Diagnosis& why) const {
  if (why.missing.empty()) return;
  if (root_ != parts_.self.id) {
    const uint32_t size = claims_.begin()->second.size;
    near_misses_.explain({waiters_.name(), size, why.missing, root_, false}, why.text);
  } else if (route_->locator) {
    append_clause(why.text,
                  "this host has one of the root's addresses, and took itself for the "
                  "root since " +
                      route_->locator->problem());
  } else if (root_is_default_ && route_->host.host.empty()) {
    append_clause(why.text, "if the ranks are on several hosts, give them all the same root");
  }
}

void PendingJob::on_timed_out(const Member& member, const mesh::Diagnosis& /*why*/) {
  if (root_ != parts_.self.id) {
    near_misses_.remember_timeout(
        waiters_.name(),
        {claims_.at(member.id).size, {member.rank}, parts_.self.name(), root_, root_label().name});
  }
  leave(member.id, mesh::Departure::kTimedOut);
}

void PendingJob::announce() {
  routes_.recheck(route_);
  if (root_ != 0 && root_ != route_->id) {  // it was only presumed
    for (const auto& [member, claim] : claims_) withdraw(claim, mesh::Departure::kLeft);
    leave_root();
  }
  if (root_ == 0) {
    const auto& locator = route_->locator;
    if (locator && locator->hopeless()) return turn_all_away(*locator->hopeless());
    if (route_->id == 0) return;
    pin_ = parts_.peers.pin(root_ = route_->id);
  }
  mesh::Announce message{full_name()};
  const auto end = unannounced_.begin() + std::min(unannounced_.size(), kMostClaimsAtOnce);
  for (auto member = unannounced_.begin(); member != end; ++member) {
    const auto found = claims_.find(*member);
    if (found == claims_.end() || found->second.state != ClaimState::kNew) continue;
    Claim& claim = found->second;
    claim.state = ClaimState::kAnnounced;
    const Call& call = *waiters_.calls().at(*member);
    message.claims.push_back({call.arrival(), claim.size, claim.seat.ticket, call.member().pid,
                              !placement_.empty(), call.elapsed_ms(), parts_.self.machine.pid_space,
                              claim.command});
    if (claim.age) {
      message.claims.back().age = claim.age->after(to_ms(parts_.scheduler.now() - claim.added));
    }
  }
  unannounced_.erase(unannounced_.begin(), end);
  if (!unannounced_.empty()) announce_.start(0s);
  announce_.spend(message.claims.size() * 10 * kEffortPerItem);
  const Pace pace = in_wave(tree_, std::hash<std::string>()(message.name.job), waiters_.timeout());
  if (!message.claims.empty())
    parts_.peers.send(root_, waiters_.name().uid, std::move(message), pace);
}

void PendingJob::leave_root() {
  root_ = 0;
  pin_.reset();
  waiters_.forget_report();
  unannounced_.clear();
  for (auto& [member, claim] : claims_) {
    claim.state = ClaimState::kNew;
    unannounced_.push_back(member);
  }
}

void PendingJob::withdraw(const Claim& claim, mesh::Departure departure) {
  if (claim.state != ClaimState::kAnnounced) return;
  const mesh::JobName& name = waiters_.name();
  parts_.peers.send(root_, name.uid, mesh::Withdraw{name, claim.seat, departure});
}

void PendingJob::turn_away(MemberId member, const Error& error) {
  waiters_.fail(alone(waiters_.take(member)), error);
  leave(member, mesh::Departure::kLeft);
}

void PendingJob::remove(MemberId member) {
  by_ticket_.erase(claims_.extract(member).mapped().seat.ticket);
  if (empty()) parts_.scheduler.post(emptied_);
}

RankSet PendingJob::ranks() const {
  std::vector<Rank> all;
  all.reserve(claims_.size());
  for (const auto& [member, claim] : claims_) all.push_back(claim.seat.rank);
  return all;
}

JobStatus PendingJob::describe(JobState state) const {
  JobStatus job = waiters_.describe(state);
  job.local_ranks = ranks();
  return job;
}

// Those whose root is this daemon are seen there.
std::optional<Sighting> PendingJob::sighting() const {
  if (empty() || root_ == parts_.self.id) return std::nullopt;
  return Sighting{claims_.begin()->second.size, ranks(), parts_.self.name(), root_,
                  root_label().name};
}

}  // namespace rdzv
