#include "daemon/core/job/root/stragglers.hpp"

namespace rdzv {
namespace {
// For a rank that is calling to find its daemon again, and for that to find the root.
constexpr Duration kTimeToReturn = 2s;
}  // namespace

RankSet Stragglers::find(const Seats& seats, const HostWatch& hosts, Time now) {
  const std::map<mesh::HostIndex, Time> before = std::exchange(answering_since_, {});
  uint64_t members = 0;
  uint64_t impatient = 0;
  RankSet absent;
  for (Rank rank = 0; rank < seats.size(); rank++) {
    const Seats::Seat& seat = seats.seats()[rank];
    if (seat.fate != Seats::Fate::kMember) continue;
    members++;
    if (seat.call && seat.evicts_at <= now) impatient++;
    if ((seat.call && is_succession(seat.call->operation)) || !hosts.answers(seat.host)) continue;
    if (!seat.present || seat.owes_call) {
      const auto known = before.find(seat.host);
      const Time since = answering_since_[seat.host] = known == before.end() ? now : known->second;
      if (now - since < kTimeToReturn) continue;
    }
    absent.append(rank);
  }
  return 2 * impatient >= members ? absent : RankSet();
}

}  // namespace rdzv
