// What a Participant does with its roster: shrink, replace and split.
#include <fmt/core.h>

#include "client/library/participant.hpp"

namespace rdzv {

Participant::Participant(LocalLink& link, const Participant& parent,
                         std::shared_ptr<const Place> place)
    : link_(link),
      plan_{.member = MeshRank{std::string(public_name(place->roster().job)), place->rank(),
                               place->roster().size},
            .socket = parent.plan_.socket,
            .digest = parent.plan_.digest,
            .local_rank = parent.position()},
      caller_(parent.caller_) {
  set_place(std::move(place));
}

void Participant::announce() {
  if (link_.try_connect() != 0) return;  // a call will try again
  join();
  link_.flush();
}

std::shared_ptr<const Place> Participant::place() const {
  const std::lock_guard lock(placing_);
  return place_;
}

std::optional<uint32_t> Participant::position() const {
  const std::shared_ptr<const Place> known = place();
  return plan_.local_rank || !known ? plan_.local_rank : known->local_rank();
}

void Participant::set_place(std::shared_ptr<const Place> place) {
  const std::lock_guard lock(placing_);
  place_ = std::move(place);
  ever_committed_ = true;
}

void Participant::take_members(const local::Members& members) {
  if (place_) return place_->set_root(members.root);
  set_place(std::make_shared<Place>(members.roster, rank(), members.root));
}

std::shared_ptr<const Place> Participant::require_place(const char* what) const {
  if (auto known = place()) return known;
  if (is_pairwise()) {
    throw Error(RDZV_UNSUPPORTED,
                fmt::format("the pairwise protocol has no {}. If every rank uses rdma-rendezvous, "
                            "run the network file as a mesh job ({})",
                            what, words().mesh()));
  }
  throw Error(RDZV_INVALID_ARGUMENT,
              fmt::format("{} has no members until its first call has completed, so make one "
                          "before {}. A barrier will do",
                          title(), what));
}

void Participant::start_succession(Operation operation, Duration timeout, Time now) {
  require_no_call();
  require_place(operation_name(operation));
  if (succeeded_) {
    throw Error(RDZV_INVALID_ARGUMENT, title() + " has a successor already. Use that");
  }
  if (!broken_) {
    broken_.emplace(RDZV_INVALID_ARGUMENT,
                    fmt::format("{} makes no more calls after {}. Use the job that it gives",
                                title(), operation_name(operation)));
  }
  begin({.operation = operation, .commitment = commitment_}, timeout, now);
}

// Whether that ends the call.
bool Participant::take_successor(const local::Successor& successor, Time now) {
  if (enters_) {
    const Roster roster = decode_roster(successor.roster);
    if (roster.size != size()) throw link_.malformed("the job to enter has another size");
    const HostPort& root = std::get<MeshRank>(plan_.member).root;
    leave();
    enters_ = false;
    set_place(std::make_shared<Place>(successor.roster, rank(),
                                      root.host.empty() ? roster.root.label() : root.text()));
    call_.redial = now;
    return false;
  }
  if (!is_succession(call_.request.operation)) {
    throw link_.malformed("a successor was not asked for");
  }
  const std::shared_ptr<const Place> next = place_->in_successor(successor.roster);
  if (!successor.decided) {
    if (!commitment_) commitment_ = {next->roster().id, successor.roster};
    call_.request.commitment = commitment_;
    call_.id = ++last_id_;
    send(now);
    return false;
  }
  if (call_.request.operation == Operation::kReplace && next->roster().size != size()) {
    throw Error(RDZV_MISMATCH, title() + " has agreed to shrink already. Call shrink");
  }
  next_place_ = next;
  succeeded_ = true;
  end_call();
  return true;
}

void Participant::start_split(int64_t color, int64_t key, Duration timeout, Time now) {
  if (is_pairwise()) require_place("split");
  local::Call request;
  request.parts.push_back({rank(), Kind::kBytes, Bytes(split_payload(color, key))});
  // The label keeps ranks that exchange from getting these payloads.
  if (step_.empty() && (place_ || enters_)) request.step = "split";
  start(std::move(request), timeout, now);
  call_.splits = true;
}

std::shared_ptr<const Place> Participant::take_next_place() {
  if (next_place_) return *std::exchange(next_place_, std::nullopt);
  throw Error(RDZV_INVALID_ARGUMENT,
              "the job's latest call was no shrink, replace or split, has "
              "not completed, or has given its job already");
}

}  // namespace rdzv
