#include "daemon/core/collective/gathering.hpp"

#include "proto/result_table.hpp"

namespace rdzv {

uint64_t gathered_size(const View& view, mesh::Round round, const Tally& tally) {
  const uint64_t ranks = view.size();
  const uint64_t roster = round == 0 ? 64 * view.hosts.size() + 3 * ranks : 0;
  if (tally.operation() == Operation::kBarrier) return roster;
  return roster + table_layout::index_size(ranks) + table_layout::kAlignment * ranks +
         tally.result_bytes();
}

mesh::Result gathered_result(const View& view, mesh::Round round, const Tally& tally) {
  Rope body;
  body.reserve(gathered_size(view, round, tally));
  wire::Writer writer(body);
  for (mesh::HostIndex host = 0; round == 0 && host < view.hosts.size(); host++) {
    Roster::Host listed = view.listing(host);
    listed.daemon = for_roster(std::move(listed.daemon));
    writer(listed);
  }
  const uint64_t roster_bytes = body.size();
  std::vector<const Part*> by_rank;
  if (is_exchange(tally.operation())) {
    by_rank.resize(view.size());
    for (const Part& part : tally.parts()) by_rank[part.rank] = &part;
  }
  append_result_table(body, by_rank);
  return {view.id, round, tally.result_bytes(), roster_bytes, std::move(body).to_bytes()};
}

}  // namespace rdzv
