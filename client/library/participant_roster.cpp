// What a Participant does with its roster: shrink, replace, grow and split.
#include <fmt/core.h>

#include <algorithm>

#include "client/library/participant.hpp"

namespace rdzv {
namespace {
// Once ranks have been evicted, there must be time to give up on a host as well.
constexpr Duration kTimeAfterEviction = 15s;
}  // namespace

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
                            what, words().mesh));
  }
  throw Error(RDZV_INVALID_ARGUMENT,
              fmt::format("{} has no members until its first call has completed, so make one "
                          "before {}. A barrier will do",
                          title(), what));
}

void Participant::start_succession(Operation operation, Duration timeout, Time now, bool evicts) {
  require_no_call();
  require_place(operation_name(operation));
  if (succeeded_) {
    throw Error(RDZV_INVALID_ARGUMENT, title() + " has a successor already. Use that");
  }
  if (out_) throw Error(*out_);
  end_calls(operation);
  local::Call request{.operation = operation, .commitment = commitment_};
  if (evicts) {
    request.evict_after_ms = to_ms(timeout);
    timeout += std::max(timeout, kTimeAfterEviction);
  }
  begin(std::move(request), timeout, now);
}

void Participant::end_calls(Operation operation) {
  if (broken_) return;
  broken_.emplace(RDZV_INVALID_ARGUMENT,
                  fmt::format("{} makes no more calls after {}. Use the job that it gives", title(),
                              operation_name(operation)));
}

void Participant::start_grow(Intake intake, Duration timeout, Time now) {
  require_place("grow");
  start({.operation = Operation::kGrow, .intake = intake}, timeout, now);
}

void Participant::start_entering(Duration timeout, Time now) {
  start({.operation = Operation::kEnterAny}, timeout, now);
}

// Whether that ends the call.
bool Participant::take_admission(const Bytes& encoded, Time now) {
  const Roster roster = decode_roster(encoded);
  const std::vector<mesh::Seat> seats = roster.descent.value_or(Roster::Descent()).newcomers;
  const auto seat = std::ranges::find(seats, ticket_, &mesh::Seat::ticket);
  if (seat == seats.end() || seat->rank >= roster.size) {
    throw link_.malformed("the job to enter has no place for this process");
  }
  MeshRank& member = std::get<MeshRank>(plan_.member);
  member.rank = seat->rank;
  member.size = roster.size;
  member.placement = {};
  enters_ = false;
  leave();
  set_place(std::make_shared<Place>(encoded, rank(), roster.root.label()));
  call_.redial = now;
  if (call_.request.operation != Operation::kEnterAny) return false;
  end_call();
  announce();
  return true;
}

// Whether that ends the call.
bool Participant::take_successor(const local::Successor& successor, Time now) {
  if (enters_) return take_admission(successor.roster, now);
  if (call_.request.operation == Operation::kGrow) {
    end_calls(Operation::kGrow);
    call_.request.operation = Operation::kCommit;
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
    throw Error(RDZV_MISMATCH, title() + " has agreed to a successor of another size. Call shrink");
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
              "the job's latest call was no shrink, replace, grow or split, has "
              "not completed, or has given its job already");
}

}  // namespace rdzv
