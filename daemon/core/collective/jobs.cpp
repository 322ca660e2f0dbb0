#include "daemon/core/collective/jobs.hpp"

#include <algorithm>

namespace rdzv {
namespace {

constexpr size_t kEndedRemembered = 256;

bool is_sound(const mesh::Start& start) {
  const auto outside = [&](const mesh::Seat& seat) { return seat.rank >= start.size; };
  return !start.seats.empty() && start.index < start.hosts && start.hosts <= start.size &&
         start.size <= kLargestJob && start.radix >= 2 && start.radix <= 64 &&
         (start.first == mesh::FirstRound::kTransfer ||
          (start.lasting && !start.lasting->resumed_from)) &&
         std::none_of(start.seats.begin(), start.seats.end(), outside);
}

}  // namespace

Jobs::Early::Early(const HostParts& parts, Uid uid, std::function<void()> expired)
    : charge(parts.ledger, uid, 2 * (sizeof(Early) + sizeof(Inbox))),
      inbox(std::make_unique<Inbox>(parts.ledger, uid)),
      expiry(parts.scheduler, uid, std::move(expired)) {
  expiry.start(3 * parts.self.settings.peer_timeout);
}

Job* Jobs::of(MemberId member) const {
  const auto found = job_of_.find(member);
  Job* job = found == job_of_.end() ? nullptr : find(found->second);
  return job != nullptr && job->membership().members().contains(member) ? job : nullptr;
}

void Jobs::call(OwnedCall call) {
  if (Job* job = of(call->member().id)) return job->call(std::move(call));
  call->fail({RDZV_INVALID_ARGUMENT, "this rank timed out earlier, and is out of its job"});
}

void Jobs::leave(MemberId member, mesh::Departure departure) {
  const auto entry = job_of_.extract(member);
  if (Job* job = entry ? find(entry.mapped()) : nullptr) job->leave(member, departure);
}

void Jobs::handle(mesh::DaemonId from, const mesh::Start& message) {
  const mesh::JobId id = message.job;
  if (jobs_.contains(id) || !is_sound(message)) return;
  PendingJobs::Handover handover{{parts_.peers.name_of(from)}};
  std::shared_ptr<Attendance> attendance;
  if (!message.lasting || !message.lasting->resumed_from) {
    handover = pending_.release(from, message);
    if (message.lasting) {
      attendance = attendances_.open(from, handover.root_label, message, handover.calls);
    }
  } else if ((attendance = attendances_.find(message.name.uid, message.lasting->roster))) {
    handover = {attendance->root_label(), attendance->release(from, message)};
    if (handover.calls.empty()) attendance.reset();
  }
  for (const OwnedCall& call : handover.calls) job_of_[call->member().id] = id;
  const auto early = early_.extract(id);
  auto inbox = early ? std::move(early.mapped().inbox)
                     : std::make_unique<Inbox>(parts_.ledger, message.name.uid);
  Job& job =
      *(jobs_[id] = std::make_unique<Job>(parts_, from, message, std::move(handover), attendance,
                                          std::move(inbox), [this, id] { on_ended(id); }));
  job.start(message);
  if (stopping_) job.stop();
}

void Jobs::handle(mesh::DaemonId from, const mesh::Go& message) {
  if (Job* job = find(message.job, from)) job->on_go(message);
}

void Jobs::handle(mesh::DaemonId from, const mesh::Result& message) {
  if (Job* job = find(message.job, from)) job->on_result(message);
}

void Jobs::handle(mesh::DaemonId from, const mesh::End& message) {
  if (Job* job = find(message.job, from)) job->on_end(message);
}

void Jobs::handle(mesh::DaemonId from, const mesh::Report& message) {
  if (Job* job = find(message.job, from)) job->on_report(message);
}

void Jobs::handle(mesh::DaemonId /*from*/, const mesh::Data& message) {
  const mesh::JobId id = message.job;
  if (Job* job = find(id)) return job->on_data(message);
  if (message.round != 0 || std::find(ended_.begin(), ended_.end(), id) != ended_.end()) return;
  const auto expired = [this, id] { early_.erase(id); };
  early_.try_emplace(id, parts_, message.uid, expired).first->second.inbox->add(message);
}

void Jobs::on_delivered(mesh::DaemonId to, mesh::JobId id) {
  if (Job* job = find(id)) job->on_delivered(to);
}

void Jobs::on_lost(const PeerLoss& loss) {
  for (const auto& [id, job] : jobs_) job->on_lost(loss);
}

void Jobs::stop() {
  stopping_ = true;
  for (const auto& [id, job] : jobs_) job->stop();
}

bool Jobs::drained() const {
  return std::all_of(jobs_.begin(), jobs_.end(), [](const auto& entry) {
    return entry.second->membership().state() == Membership::State::kDone;
  });
}

std::map<mesh::JobId, JobStatus> Jobs::status(Uid asker) const {
  std::map<mesh::JobId, JobStatus> all;
  for (const auto& [id, job] : jobs_) {
    const Membership& membership = job->membership();
    if (!may_see(asker, job->uid()) || membership.members().empty()) continue;
    all[membership.job()] = job->status();
  }
  return all;
}

Job* Jobs::find(mesh::JobId id) const {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : found->second.get();
}

Job* Jobs::find(mesh::JobId id, mesh::DaemonId root) const {
  Job* job = find(id);
  return job != nullptr && job->membership().root() == root ? job : nullptr;
}

void Jobs::on_ended(mesh::JobId id) {
  if (jobs_.erase(id) == 0) return;
  ended_.push_back(id);
  if (ended_.size() > kEndedRemembered) ended_.pop_front();
}

}  // namespace rdzv
