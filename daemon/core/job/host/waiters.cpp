#include "daemon/core/job/host/waiters.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "daemon/core/job/common/rules.hpp"
#include "daemon/core/report/wording.hpp"

namespace rdzv {
namespace {
// How long past its deadline a call waits for the root's diagnosis.
constexpr Duration kGrace = 250ms;
}  // namespace

Waiters::Waiters(const HostParts& parts, Owner& owner, mesh::JobName name)
    : parts_(parts),
      owner_(owner),
      name_(std::move(name)),
      step_(step_of(name_.job)),
      charge_(parts.ledger, name_.uid),
      changed_at_(parts.scheduler.now()),
      ask_(parts.scheduler, name_.uid, [this] { ask(); }),
      progress_(parts.scheduler, name_.uid, [this] { show_progress(); }) {
  recharge();
}

void Waiters::add(OwnedCall call, uint32_t size) {
  const MemberId member = call->member().id;
  size_ = size;
  if (first_serial_ == 0) {
    first_serial_ = parts_.scheduler.next_serial();
    changed_at_ = parts_.scheduler.now();
    ask_.start(250ms + std::min(usual_wait(size), call->timeout() / 8));
  }
  call->at_deadline([this, member] { on_deadline(member); });
  calls_[member] = std::move(call);
}

OwnedCall Waiters::take(MemberId member) {
  overdue_.erase(member);
  auto entry = calls_.extract(member);
  return entry ? std::move(entry.mapped()) : nullptr;
}

std::vector<OwnedCall> Waiters::take_all() {
  std::vector<OwnedCall> all;
  all.reserve(calls_.size());
  for (auto& [member, call] : std::exchange(calls_, {})) all.push_back(std::move(call));
  overdue_.clear();
  first_serial_ = 0;
  changed_at_ = parts_.scheduler.now();
  ask_.stop();
  progress_.stop();
  forget_report();
  return all;
}

void Waiters::fail(std::vector<OwnedCall> calls, const Error& error) {
  if (calls.empty()) return;
  parts_.outcomes.fail(std::move(calls), remember(explain(error, "failed")));
}

void Waiters::on_report(const mesh::Report& report) {
  if (first_serial_ == 0 || report.serial < first_serial_) return;
  mesh::Diagnosis why = report.diagnosis;
  if (report.digest != 0 && why.missing.empty()) {
    // They were left out, but this host may have forgotten or replaced them since it asked.
    if (report_ && report.digest == digest_) {
      why.missing = std::move(report_->missing);
    } else if (report.digest != mesh::Report::kNobodyMissing) {
      return ask_.start_within(0s);
    }
  }
  report_ = std::move(why);
  digest_ = report.digest;
  recharge();
  answered_serial_ = report.serial;
  progress_shown_to_ = 0;
  progress_.start_within(0s);
  for (const auto& [member, serial] : overdue_) {
    if (serial < report.serial) calls_.at(member)->move_deadline(0s);
  }
}

void Waiters::forget_report() {
  report_.reset();
  recharge();
}

JobStatus Waiters::describe(JobState state) const {
  JobStatus job{std::string(job_of(name_.job)), name_.uid, false, size_,
                owner_.root_label().name,       state};
  job.age_ms = to_ms(parts_.scheduler.now() - changed_at_);
  job.step = step_;
  if (state == JobState::kFailed && last_error_) {
    job.detail = last_error_->message;
    if (last_error_->code == RDZV_TIMEOUT) job.missing = last_error_->ranks;
  } else if (!calls_.empty()) {
    mesh::Diagnosis why = diagnosis();
    job.missing = std::move(why.missing);
    job.detail = std::move(why.text);
  }
  return job;
}

Error Waiters::explain(const Error& error, const std::string& outcome) const {
  const RootLabel root = owner_.root_label();
  return {error.code,
          fmt::format("{} {}: {} (root {}{}, uid {})", job_title(job_of(name_.job), step_), outcome,
                      error.message, root.name, root.choice, name_.uid),
          error.ranks};
}

const Error& Waiters::remember(Error error) {
  last_error_ = std::move(error);
  recharge();
  return *last_error_;
}

mesh::Diagnosis Waiters::diagnosis() const {
  const std::string problem = owner_.root_problem();
  if (problem.empty() && report_) return *report_;
  if (problem.empty()) return {{}, "the root", "the root has not said who is missing"};
  return {{}, "the root", "the root is down or out of reach: " + problem};
}

void Waiters::on_deadline(MemberId member) {
  if (!owner_.root_problem().empty() || !calls_.at(member)->grant_grace(kGrace)) {
    return time_out(member);
  }
  overdue_[member] = parts_.scheduler.next_serial();
  ask_.start_within(0s);
}

void Waiters::time_out(MemberId member) {
  mesh::Diagnosis why = diagnosis();
  const auto overdue = overdue_.find(member);
  if (overdue != overdue_.end() && answered_serial_ < overdue->second &&
      owner_.root_problem().empty()) {
    why.text = report_ ? "the root has stopped answering; when it last did, " + why.text
                       : "the root does not answer. Is its host up, and its daemon running?";
  }
  owner_.annotate(why);
  const OwnedCall call = take(member);
  call->fail(remember(explain({RDZV_TIMEOUT, why.text, why.missing}, call->timed_out())));
  owner_.on_timed_out(call->member(), why);
}

void Waiters::ask() {
  mesh::Ask question{.name = name_, .serial = parts_.scheduler.next_serial()};
  question.at_deadline = !overdue_.empty();
  question.known = report_ ? digest_ : 0;
  owner_.prepare(question);
  if (owner_.root_problem().empty()) {
    const Pace pace = question.at_deadline ? Pace() : Pace::within(timeout());
    parts_.peers.send(owner_.root(), name_.uid, std::move(question), pace);
  } else {
    progress_shown_to_ = 0;
    progress_.start_within(0s);
  }
  // Larger jobs ask less often, so that waiting never keeps the root busier than starting does.
  ask_.start(1s + size_ * 50us);
}

void Waiters::show_progress() {
  const mesh::Diagnosis why = diagnosis();
  const std::string text =
      !owner_.root_problem().empty() ? "waiting for the root, " + owner_.root_label().name
      : size_ == 0
          ? "waiting for " + why.brief
          : fmt::format("{} of {} ranks; waiting for {}",
                        size_ - std::min<uint64_t>(why.missing.count(), size_), size_, why.brief);
  progress_.spend(footprint(why) * kEffortPerByte);
  for (auto at = calls_.upper_bound(progress_shown_to_); at != calls_.end(); ++at) {
    progress_shown_to_ = at->first;
    if (!at->second->wants_progress()) continue;
    at->second->show_progress(text);
    progress_.spend(kEffortPerMessage);
    if (progress_.tired()) return progress_.start(0s);
  }
}

void Waiters::recharge() {
  charge_.set(3 * name_.job.size() + step_.size() + (report_ ? footprint(*report_) : 0) +
              (last_error_ ? footprint(*last_error_) : 0));
}

}  // namespace rdzv
