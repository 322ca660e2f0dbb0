// What a JobClient can do once it has a roster: watch for losses, shrink, replace and split.
#include <fmt/core.h>

#include "client/library/job_client.hpp"

namespace rdzv {

std::shared_ptr<const Place> JobClient::place() const {
  const std::lock_guard lock(placing_);
  return place_;
}

void JobClient::set_place(std::shared_ptr<const Place> place) {
  const std::lock_guard lock(placing_);
  place_ = std::move(place);
  ever_committed_ = true;
}

std::shared_ptr<const Place> JobClient::require_place(const char* what) const {
  if (auto known = place()) return known;
  if (is_pairwise()) {
    throw Error(RDZV_UNSUPPORTED,
                fmt::format("the pairwise protocol has no {}. If every rank uses rdma-rendezvous, "
                            "run the network file as a mesh job ({})",
                            what, words_.mesh()));
  }
  if (!has_completed_a_call_) {
    throw Error(RDZV_INVALID_ARGUMENT,
                fmt::format("{} has no members until its first call has completed, so make one "
                            "before {}. A barrier will do",
                            title(), what));
  }
  throw Error(
      RDZV_UNSUPPORTED,
      fmt::format("{} cannot {}, since one of its daemons, or the library of one of its "
                  "ranks, is of release 1.0. Upgrade them; \"rdma-rendezvous doctor HOSTS\" "
                  "shows each daemon's release",
                  title(), what));
}

void JobClient::start_succession(Operation operation) {
  require_no_call();
  require_place(operation_name(operation));
  if (succeeded_) {
    throw Error(RDZV_INVALID_ARGUMENT, title() + " has a successor already. Use that");
  }
  if (!broken_) {
    broken_.emplace(RDZV_INVALID_ARGUMENT,
                    fmt::format("{} makes no more calls after {}. Use the job "
                                "that it gives",
                                title(), operation_name(operation)));
  }
  begin({.operation = operation, .commitment = commitment_});
}

// Whether that ends the call.
bool JobClient::take_successor(Call& call, const local::Successor& successor) {
  if (enters_) {
    const Roster roster = decode_roster(successor.roster);
    if (roster.size != size()) throw link_.malformed("the job to enter has another size");
    const HostPort& root = std::get<MeshRank>(plan_.member).root;
    leave(false);
    enters_ = false;
    set_place(std::make_shared<Place>(successor.roster, rank(),
                                      root.host.empty() ? roster.root.label() : root.text()));
    call.redial = monotonic_now();
    return false;
  }
  if (!is_succession(call.request.operation))
    throw link_.malformed("a successor was not asked for");
  const std::shared_ptr<const Place> next = place_->in_successor(successor.roster);
  if (!successor.decided) {
    if (!commitment_) commitment_ = {next->roster().id, successor.roster};
    call.request.commitment = commitment_;
    call.id = ++last_id_;
    send(call);
    return false;
  }
  if (call.request.operation == Operation::kReplace && next->roster().size != size()) {
    throw Error(RDZV_MISMATCH, title() + " has agreed to shrink already. Call shrink");
  }
  next_place_ = next;
  succeeded_ = true;
  end_call();
  return true;
}

void JobClient::start_split(int64_t color, int64_t key) {
  require_no_call();
  if (is_pairwise() || has_completed_a_call_) require_place("split");
  local::Call request;
  request.parts.push_back({rank(), Kind::kBytes, Bytes(split_payload(color, key))});
  // The label keeps ranks that exchange from getting these payloads.
  if (step_.empty() && (place_ || enters_)) request.step = "split";
  start(std::move(request));
  call_->splits = true;
}

std::shared_ptr<const Place> JobClient::take_next_place() {
  require_owner();
  if (next_place_) return *std::exchange(next_place_, std::nullopt);
  throw Error(RDZV_INVALID_ARGUMENT,
              "the job's latest call was no shrink, replace or split, has "
              "not completed, or has given its job already");
}

LossWatch& JobClient::loss_watch() {
  require_owner();
  if (!watch_) watch_ = std::make_unique<LossWatch>(plan_.socket, require_place("wait for a loss"));
  return *watch_;
}

const std::vector<rdzv_loss>& JobClient::wait_for_loss(Duration timeout) {
  LossWatch& watch = loss_watch();
  watch.wakeup().take_cancel();  // it came too late for the wait before
  const std::unique_ptr<JobClient, void (*)(JobClient*)> watching(
      this, [](JobClient* job) { job->watching_ = nullptr; });
  watching_ = &watch;
  if (!calling_ && wakeup_.is_cancelled()) watch.wakeup().cancel();
  try {
    return watch.wait(timeout, timeout_);
  } catch (const Error& error) {
    if (error.code == RDZV_CANCELLED && !calling_) wakeup_.take_cancel();
    throw;
  }
}

void JobClient::cancel() noexcept {
  wakeup_.cancel();
  if (LossWatch* watch = watching_) watch->wakeup().cancel();
}

}  // namespace rdzv
