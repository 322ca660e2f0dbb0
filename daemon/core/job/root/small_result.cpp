#include "daemon/core/job/root/small_result.hpp"

#include "proto/result_table.hpp"

namespace rdzv {

uint64_t small_result_size(const Seats& seats, bool with_roster) {
  const uint64_t ranks = seats.size();
  const uint64_t roster = with_roster ? 64 * seats.roster().hosts.size() + 3 * ranks : 0;
  if (only_passes(seats.tally().operation())) return roster;
  return roster + table_layout::index_size(ranks) + table_layout::kAlignment * ranks +
         seats.tally().result_bytes();
}

mesh::Result small_result(const Seats& seats, Uid uid, bool with_roster) {
  Rope body;
  body.reserve(small_result_size(seats, with_roster));
  wire::Writer writer(body);
  if (with_roster) {
    for (const Roster::Host& host : seats.roster().hosts) writer(host);
  }
  const uint64_t roster_bytes = body.size();
  std::vector<const Part*> by_rank;
  for (const Seats::Seat& seat : seats.seats()) {
    const std::optional<Part>& part = seat.call->part;
    if (part) by_rank.push_back(&*part);
  }
  append_result_table(body, by_rank);
  return {seats.roster().id,         seats.round(), uid, seats.tally().result_bytes(), roster_bytes,
          std::move(body).to_bytes()};
}

}  // namespace rdzv
