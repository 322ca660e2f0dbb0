#include "daemon/core/fleet/peer_queries.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text.hpp"
#include "daemon/core/fleet/peer_search.hpp"
#include "daemon/core/report/kept_table.hpp"
#include "daemon/core/report/wording.hpp"
#include "daemon/core/runtime/limits.hpp"
#include "proto/endpoint_payload.hpp"

namespace rdzv {
namespace {

constexpr size_t kLargestRemotePayload = 1 << 20;
constexpr size_t kLargestShown = 2 << 20;

local::Failure refusal(Error error) { return {std::move(error), true}; }

Error not_kept(const JobStatus& job) {
  return {RDZV_TOO_LARGE, fmt::format("the result of job {} was not kept, since it is over a "
                                      "quarter of history-memory in the daemon's configuration",
                                      quote(public_name(job.name)))};
}

Placement placement_of(const History::Exchange& what) {
  if (what.placement) return *what.placement;
  return what.roster.empty() ? Placement() : placement_in(what.roster);
}

uint64_t serial_of(const History::Entry* entry) { return entry == nullptr ? 0 : entry->serial; }

// Throws Error.
local::PeersPage page_of(const KeptTable& table, uint64_t from, const std::string& host) {
  local::PeersPage page;
  const size_t count = table.count();
  for (size_t bytes = 0; from < count && bytes < local::PeersPage::kEnoughBytes; from++) {
    const KeptTable::Row row = table.row(from);
    if (row.size > kLargestRemotePayload) {
      throw Error(RDZV_LIMIT, fmt::format("the payload of rank {} is over {}, which is the most "
                                          "that another host may ask for. Run the command on {}",
                                          row.rank, format_size(kLargestRemotePayload), host));
    }
    std::string payload = table.payload(row);
    if (row.kind == Kind::kJson) payload = without_memory_keys(payload);
    page.parts.push_back({row.rank, row.kind, Bytes(std::move(payload))});
    bytes += row.size + 2 * sizeof(Part);
  }
  if (from < count) page.next = from;
  return page;
}

std::optional<Error> check_shown(const local::ShowQueuePairs& shown, const Settings& settings) {
  if (auto error = check_rank(shown.rank, shown.size, settings)) return error;
  if (shown.id != 0) {
    if (auto error = check_name(job_of(shown.job), settings)) return error;
  }
  size_t bytes = shown.job.size();
  for (const local::Pairing& pairing : shown.pairings) bytes += pairing.footprint();
  for (const HostPort& host : shown.placement.hosts) bytes += host.host.size();
  if (bytes > kLargestShown || public_name(shown.job).empty()) {
    return Error(RDZV_INVALID_ARGUMENT, "the queue pairs to show are malformed, or too many");
  }
  return std::nullopt;
}

}  // namespace

PeerQueries::PeerQueries(Sources sources) : from_(sources) {
  from_.history.renew_for([&listing = from_.listing](Uid uid) {
    std::set<mesh::JobId> ids;
    for (const LiveJob& job : listing.live(uid)) ids.insert(job.id);
    return ids;
  });
}

void PeerQueries::answer(const local::GetPeers& query, const SharedRequest& request) {
  const local::FindPeers wanted{query.job, query.network, true};
  const Entry* found = PeerSearch(from_.history, {}, wanted, request->uid()).find().table;
  if (found == nullptr) return request->decline(nothing_found(wanted, request->uid()));
  const History::Exchange& what = found->what;
  if (!what.table) return request->decline(not_kept(what.job));
  if (request->reply(local::PeersReply{shown(what.job, *found), placement_of(what)})) {
    from_.outcomes.send(request, what.table);
  }
}

void PeerQueries::answer(const local::ReadPeers& query, const SharedRequest& request) {
  const Entry* record = record_for(query, request->uid());
  if (record == nullptr || !record->what.table) {
    request->reply(reply_to(query, request->uid()));
  } else if (request->reply(local::PeersPage{placement_of(record->what)})) {
    from_.outcomes.send(request, record->what.table);
  }
}

void PeerQueries::answer(local::ShowQueuePairs& shown, const SharedRequest& request) {
  if (auto error = check_shown(shown, from_.self.settings)) return request->decline(*error);
  from_.history.record_pairs(request->uid(), std::move(shown));
  request->reply(local::PeersPage{});
}

local::Reply PeerQueries::reply_to(const local::FindPeers& query, Uid asker) const {
  const PeerSearch search(from_.history, from_.listing.live(asker), query, asker);
  const auto [newest, table, pairs, connections] = search.find();
  if (newest == nullptr) return refusal(nothing_found(query, asker));
  const Entry& titled = table != nullptr ? *table : *newest;
  return local::PeersFound{
      .job = shown(search.job_in(titled), titled),
      .id = newest->what.id,
      .has_endpoints = newest->kind() != History::Record::kExchange,
      .age_ms = static_cast<uint64_t>(to_ms(from_.scheduler.now() - newest->filled)),
      .table = serial_of(table),
      .pairs = serial_of(pairs),
      .connections = serial_of(connections),
      .firsts = pairs != nullptr ? pairs->log->firsts() : std::vector<local::Pairing>()};
}

local::Reply PeerQueries::reply_to(const local::ReadPeers& query, Uid asker) const try {
  const Entry* record = record_for(query, asker);
  if (record == nullptr) {
    return refusal({RDZV_NOT_FOUND, fmt::format("what {} had of the job was replaced or forgotten "
                                                "while it was being read. Try again",
                                                from_.self.name())});
  }
  const History::Exchange& what = record->what;
  if (!record->log && !what.table) return refusal(not_kept(what.job));
  local::PeersPage page = record->log
                              ? record->log->page(query.rank, query.from)
                              : page_of(KeptTable(*what.table), query.from, from_.self.name());
  if (query.from == 0) page.placement = placement_of(what);
  return page;
} catch (const Error& error) {
  return refusal(error);
}

const PeerQueries::Entry* PeerQueries::record_for(const local::ReadPeers& query, Uid asker) const {
  const std::vector<const Entry*> all = from_.history.visible(asker, query.digest);
  const auto found = std::ranges::find(all, query.record, &Entry::serial);
  return found == all.end() ? nullptr : *found;
}

JobStatus PeerQueries::shown(JobStatus job, const Entry& entry) const {
  job.age_ms = to_ms(from_.scheduler.now() - entry.updated);
  job.step = entry.what.job.step;
  hide_secret(job);
  return job;
}

Error PeerQueries::nothing_found(const local::FindPeers& query, Uid asker) const {
  const std::string_view name = public_name(query.job);
  const bool gave_secret = !digest_of(query.job).empty();
  const auto needs_secret = [&](const char* what) {
    return Error(RDZV_DENIED, fmt::format("{} {} has a secret, and only those who give it may see "
                                          "its endpoints. Set RDMA_RENDEZVOUS_SECRET",
                                          what, quote(name)));
  };
  for (const JobStatus& job : from_.listing.shown(asker)) {
    if (job.name != name) continue;
    if (job.has_secret && !gave_secret) return needs_secret("job");
    if (job.state != JobState::kWaiting) continue;
    return {RDZV_NOT_FOUND, fmt::format("job {} has no endpoints yet, since it still waits: {}",
                                        quote(name), job.detail)};
  }
  for (const StoreStatus& store : from_.stores.status(asker)) {
    if (store.name != name || store.of_job) continue;
    if (store.has_secret && !gave_secret) return needs_secret("store");
    return {RDZV_NOT_FOUND,
            fmt::format("no process on {} has connected queue pairs through store {}{}",
                        from_.self.name(), quote(name), gave_secret ? " with that secret" : "")};
  }
  const std::string which = !query.network.empty() ? " on that network"
                            : name.empty()         ? ""
                                                   : " in " + job_title(query.job);
  const Settings& settings = from_.self.settings;
  return {RDZV_NOT_FOUND,
          fmt::format("no rank of uid {} on {} has completed a plain exchange{}{} in the last {}. "
                      "\"rdma-rendezvous status\" lists the jobs, and --hosts asks other hosts",
                      asker, settings.name, which, gave_secret ? " with that secret" : "",
                      format_duration(settings.history_time))};
}

}  // namespace rdzv
