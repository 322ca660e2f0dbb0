#include "daemon/core/group/head_count.hpp"

#include <set>
#include <utility>

#include "daemon/core/report/wording.hpp"

namespace rdzv {

HeadCount::HeadCount(Roster roster, bool present)
    : roster_(std::move(roster)), roster_bytes_(roster_.footprint()), seats_(roster_.size) {
  const std::vector<mesh::HostIndex> placement = roster_.placement();
  for (Rank rank = 0; rank < size(); rank++) {
    seats_[rank].host = placement[rank];
    seats_[rank].present = present;
  }
}

void HeadCount::set(mesh::HostIndex host, const std::vector<mesh::Attendee>& members,
                    bool with_calls) {
  for (const Rank rank : roster_.hosts[host].ranks.list()) {
    seats_[rank].present = false;
    drop_call(rank);
  }
  for (const mesh::Attendee& member : members) {
    if (member.rank >= size()) continue;
    Seat& seat = seats_[member.rank];
    if (seat.host != host || std::exchange(seat.present, true)) continue;
    seat.rounds = member.rounds;
    rounds_ = std::max(rounds_, member.rounds);
    if (seat.committed == 0) seat.committed = member.committed;
    if (!member.call || !(with_calls || is_succession(member.call->operation))) continue;
    seat.call = std::make_unique<mesh::Arrival>(*member.call);
    seat.call->rank = member.rank;
    step_bytes_ += seat.call->step.size();
    callers_++;
  }
}

void HeadCount::drop_call(Rank rank) {
  const std::unique_ptr<mesh::Arrival> call = std::move(seats_[rank].call);
  if (!call) return;
  step_bytes_ -= call->step.size();
  callers_--;
}

Losses HeadCount::add(const Losses& losses) {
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
  for (const auto cause : {&Losses::left, &Losses::died, &Losses::host_lost}) {
    if (!(fresh.*cause).empty()) (losses_.*cause).merge(fresh.*cause);
  }
  return fresh;
}

void HeadCount::readmit(mesh::HostIndex host) {
  RankSet back;
  for (const Rank rank : roster_.hosts[host].ranks.list()) {
    if (seats_[rank].fate != Fate::kHostLost) continue;
    seats_[rank].fate = Fate::kMember;
    back.append(rank);
  }
  if (!back.empty()) losses_.host_lost = losses_.host_lost.without(back);
}

mesh::Inquire HeadCount::unseen(mesh::HostIndex host) const {
  const Roster::Host& listed = roster_.hosts[host];
  mesh::Inquire question{.job = roster_.id, .pid_space = listed.pid_space};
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

std::string HeadCount::name(const RankSet& ranks) const {
  std::set<mesh::HostIndex> hosts;
  for (const Rank rank : ranks.list()) hosts.insert(seats_[rank].host);
  std::vector<std::string> names;
  names.reserve(hosts.size());
  for (const mesh::HostIndex host : hosts) names.push_back(roster_.hosts[host].daemon.name);
  return ranks_on(ranks, names);
}

uint64_t HeadCount::footprint() const {
  return roster_bytes_ + seats_.size() * sizeof(Seat) + callers_ * (sizeof(mesh::Arrival) + 32) +
         step_bytes_ + losses_.footprint();
}

}  // namespace rdzv
