#include "daemon/core/job/root/seats.hpp"

#include <set>
#include <utility>

#include "daemon/core/report/wording.hpp"

namespace rdzv {

Seats::Seats(Roster roster, bool calling)
    : roster_(std::move(roster)),
      roster_bytes_(roster_.footprint()),
      seats_(roster_.size),
      tally_(roster_.size) {
  const std::vector<mesh::HostIndex> placement = roster_.placement();
  for (Rank rank = 0; rank < size(); rank++) {
    seats_[rank].host = placement[rank];
    seats_[rank].present = calling;
    if (calling) seats_[rank].activity = mesh::Activity::kCalling;
  }
}

void Seats::set(mesh::HostIndex host, const std::vector<mesh::RankState>& ranks) {
  using mesh::Activity;
  const std::vector<Rank> listed = roster_.hosts[host].ranks.list();
  for (const Rank rank : listed) seats_[rank].present = false;
  for (const mesh::RankState& state : ranks) {
    if (state.rank >= size() || seats_[state.rank].host != host) continue;
    Seat& seat = seats_[state.rank];
    if (state.activity != Activity::kCalling || state.rounds != seat.rounds) drop_call(seat);
    seat.present = state.activity != Activity::kGone && state.activity != Activity::kAway;
    // A rank that calls again has only waited, also until its call has come.
    seat.timed_out = state.timed_out || (seat.timed_out && state.activity == Activity::kCalling);
    seat.activity = state.activity;
    seat.owes_call = state.activity == Activity::kCalling && !seat.call;
    seat.rounds = state.rounds;
    if (seat.committed == 0) seat.committed = state.committed;
  }
  for (const Rank rank : listed) {
    Seat& seat = seats_[rank];
    if (seat.present) continue;
    drop_call(seat);
    if (seat.activity == Activity::kGone) continue;
    seat.activity = Activity::kIdle;
    seat.timed_out = false;
  }
}

void Seats::arrive(const mesh::Arrival& call, mesh::Round rounds, Time now) {
  Seat& seat = seats_[call.rank];
  drop_call(seat);
  seat.present = true;
  seat.activity = mesh::Activity::kCalling;
  seat.timed_out = seat.owes_call = false;
  seat.rounds = rounds;
  const bool evicts = call.operation == Operation::kShrink && call.evicts_in_ms != 0;
  seat.evicts_at = evicts ? now + from_ms(call.evicts_in_ms) : Time::max();
  seat.call = std::make_unique<mesh::Arrival>(call);
  std::optional<Part>& part = seat.call->part;
  if (part && (!mesh::rides(call, size()) || part->data.size() != call.bytes)) part.reset();
  if (part) part->rank = call.rank;
  if (is_round(call.operation)) tally_.add(*seat.call);
  step_bytes_ += call.step.size();
  callers_++;
}

void Seats::drop_call(Seat& seat) {
  const std::unique_ptr<mesh::Arrival> call = std::move(seat.call);
  if (!call) return;
  if (is_round(call->operation)) tally_.remove(*call);
  step_bytes_ -= call->step.size();
  callers_--;
}

void Seats::refuse(Rank rank) {
  drop_call(seats_[rank]);
  seats_[rank].refused = true;
}

void Seats::drop_round_calls() {
  for (const Rank rank : tally_.arrived().to_set().list()) {
    step_bytes_ -= std::exchange(seats_[rank].call, nullptr)->step.size();
    callers_--;
  }
  tally_ = Tally(size());
}

void Seats::open(mesh::Round round) {
  drop_round_calls();
  round_ = round;
}

Losses Seats::add(const Losses& losses) {
  if (losses.empty() || !losses.is_within(size())) return {};
  const auto take = [this](const RankSet& ranks, Fate fate) {
    RankSet fresh;
    for (const Rank rank : ranks.list()) {
      Seat& seat = seats_[rank];
      if (seat.fate == Fate::kMember) fresh.append(rank);
      if (seat.fate != Fate::kGone) seat.fate = fate;
    }
    return fresh;
  };
  Losses fresh;
  fresh.left = take(losses.left, Fate::kGone);
  fresh.died = take(losses.died, Fate::kGone);
  fresh.host_lost = take(losses.host_lost, Fate::kHostLost);
  fresh.evicted = losses.evicted.without(losses.left.without(fresh.left));
  for (const auto cause : {&Losses::left, &Losses::died, &Losses::host_lost, &Losses::evicted}) {
    if (!(fresh.*cause).empty()) (losses_.*cause).merge(fresh.*cause);
  }
  return fresh;
}

bool Seats::abstain(const RankSet& ranks) {
  if (ranks.empty() || !ranks.is_within(size())) return false;
  const RankSet fresh = ranks.without(abstained_);
  for (const Rank rank : fresh.list()) seats_[rank].abstains = true;
  abstained_.merge(fresh);
  return !fresh.empty();
}

RankSet Seats::electors() const {
  RankSet ranks;
  for (Rank rank = 0; rank < size(); rank++) {
    if (!seats_[rank].abstains) ranks.append(rank);
  }
  return ranks;
}

bool Seats::is_quorum(const std::function<bool(const Seat&)>& counts) const {
  int64_t lead = 0;
  std::optional<bool> has_lowest;
  for (const Seat& seat : seats_) {
    if (seat.abstains) continue;
    const bool is_in = counts(seat);
    lead += is_in ? 1 : -1;
    if (!has_lowest) has_lowest = is_in;
  }
  return lead > 0 || (lead == 0 && has_lowest.value_or(false));
}

void Seats::readmit(mesh::HostIndex host) {
  RankSet back;
  for (const Rank rank : roster_.hosts[host].ranks.list()) {
    if (seats_[rank].fate != Fate::kHostLost) continue;
    seats_[rank].fate = Fate::kMember;
    back.append(rank);
  }
  if (!back.empty()) losses_.host_lost = losses_.host_lost.without(back);
}

mesh::Inquire Seats::unseen(mesh::HostIndex host) const {
  const Roster::Host& listed = roster_.hosts[host];
  mesh::Inquire question{.job = roster_.id, .pid_space = listed.pid_space};
  question.boot = listed.daemon.id == roster_.root.id ? roster_.root.boot : listed.daemon.boot;
  auto pid = listed.pids.begin();
  for (const auto [first, count] : listed.ranks.ranges()) {
    for (Rank rank = first; rank < first + count; rank++, ++pid) {
      if (seats_[rank].present || seats_[rank].fate != Fate::kMember) continue;
      question.ranks.append(rank);
      question.pids.push_back(*pid);
    }
  }
  return question;
}

std::string Seats::name(const RankSet& ranks) const {
  std::set<mesh::HostIndex> hosts;
  for (const Rank rank : ranks.list()) hosts.insert(seats_[rank].host);
  std::vector<std::string> names;
  names.reserve(hosts.size());
  for (const mesh::HostIndex host : hosts) names.push_back(roster_.hosts[host].daemon.name);
  return ranks_on(ranks, names);
}

uint64_t Seats::footprint() const {
  return roster_bytes_ + seats_.size() * sizeof(Seat) + callers_ * (sizeof(mesh::Arrival) + 32) +
         step_bytes_ + tally_.footprint() + losses_.footprint() + abstained_.footprint();
}

}  // namespace rdzv
