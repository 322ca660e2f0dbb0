#include "daemon/core/queries.hpp"

#include <algorithm>

#include "proto/version.hpp"

namespace rdzv {

Queries::Queries(Sources sources)
    : from_(sources),
      started_(from_.net.scheduler.now()),
      of_peers_({from_.net.scheduler, from_.net.self, from_.history, from_.outcomes, from_.listing,
                 from_.stores}) {}

Status Queries::status(Uid asker) const {
  const Self& self = from_.net.self;
  const Machine& machine = self.machine;
  return {.name = self.name(),
          .release = release(),
          .id = self.id,
          .uptime_ms = static_cast<uint64_t>(to_ms(from_.net.scheduler.now() - started_)),
          .security = machine.security,
          .key_ids = machine.key_ids,
          .listening = machine.listening,
          .default_root = self.settings.default_root,
          .descriptor_limit = machine.descriptor_limit,
          .jobs = from_.listing.shown(asker),
          .links = from_.peers.status(),
          .max_payload = self.settings.max_payload,
          .stores = from_.stores.status(asker),
          .draining = self.draining,
          .restart_due = machine.restart_due()};
}

void Queries::answer(const local::GetStatus& /*query*/, const SharedRequest& request) {
  request->reply(local::StatusReply{status(request->uid())});
}

void Queries::answer(const local::GetPeers& query, const SharedRequest& request) {
  of_peers_.answer(query, request);
}

void Queries::answer(const local::FindPeers& query, const SharedRequest& request) {
  request->reply(of_peers_.reply_to(query, request->uid()));
}

void Queries::answer(const local::ReadPeers& query, const SharedRequest& request) {
  of_peers_.answer(query, request);
}

void Queries::answer(local::ShowQueuePairs& shown, const SharedRequest& request) {
  of_peers_.answer(shown, request);
}

void Queries::answer(const local::GetMetrics& /*query*/, const SharedRequest& request) {
  Metrics metrics = from_.net.io.metrics();
  const std::vector<LinkStatus> links = from_.peers.status();
  metrics.links = std::count_if(links.begin(), links.end(),
                                [](auto& link) { return link.up && !link.tunnelled; });
  metrics.clients = from_.connections.size();
  metrics.jobs = from_.ledger.jobs();
  from_.stores.count(metrics);
  // Without what it takes to ask, so that an idle daemon shows none.
  metrics.payload_memory = from_.ledger.memory() - LocalConnection::kIdleBytes;
  metrics.history_memory = from_.history.memory();
  const Machine& machine = from_.net.self.machine;
  metrics.resident_memory = machine.resident_memory();
  metrics.log_lines_dropped = machine.log_lines_dropped;
  const Listing::Waits waits = from_.listing.waits();
  metrics.waiting_jobs = waits.jobs;
  if (waits.oldest) metrics.oldest_wait_ms = to_ms(from_.net.scheduler.now() - *waits.oldest);
  metrics.release = release();
  metrics.key_ids = machine.key_ids;
  metrics.draining = from_.net.self.draining;
  metrics.restart_due = !machine.restart_due().empty();
  request->reply(local::MetricsReply{std::move(metrics)});
}

std::optional<Error> Queries::check_hosts(const std::vector<HostPort>& hosts, Uid asker) const {
  const auto valid = [](const HostPort& each) { return is_valid_host(each.host); };
  if (hosts.size() > local::Probe::kMostHosts || !std::all_of(hosts.begin(), hosts.end(), valid)) {
    return Error(RDZV_INVALID_ARGUMENT, "a request needs at most 1024 valid hosts");
  }
  return from_.ledger.check_memory(asker, (hosts.size() + 1) * 1024);
}

void Queries::answer(local::Probe& query, const SharedRequest& request) {
  if (auto error = check_hosts(query.hosts, request->uid())) return request->decline(*error);
  const size_t count = query.hosts.size();
  const Key key(request->connection(), from_.net.scheduler.next_serial());
  HostProbe::Plan plan{request->uid(), std::move(query.hosts), from_ms(query.timeout_ms), true};
  probes_[key] = std::make_unique<HostProbe>(from_.net, from_.ledger, std::move(plan),
                                             [this, key, count, request] {
                                               local::ProbeReply reply;
                                               for (size_t i = 0; i < count; i++)
                                                 reply.hosts.push_back(probes_.at(key)->status(i));
                                               request->reply(reply);
                                               probes_.erase(key);
                                             });
}

void Queries::ask_hosts(local::AskHosts& query, const SharedRequest& request, uint32_t pid) {
  if (auto error = check_hosts(query.hosts, request->uid())) return request->decline(*error);
  if (query.request.size() > local::AskHosts::kLargestRequest) {
    return request->decline({RDZV_TOO_LARGE, "that request is too large to make of other hosts"});
  }
  const Key key(request->connection(), from_.net.scheduler.next_serial());
  host_queries_.try_emplace(key, from_.net, from_.ledger, from_.peers, std::move(query), request,
                            pid, [this, key] { host_queries_.erase(key); });
}

void Queries::handle(mesh::DaemonId from, const mesh::QueryReply& message) {
  for (auto& [key, query] : host_queries_) {
    if (query.take(from, message)) return;
  }
}

void Queries::drop_queries_of(Handle connection) {
  const Key first(connection, 0);
  const Key end(connection + 1, 0);
  probes_.erase(probes_.lower_bound(first), probes_.lower_bound(end));
  host_queries_.erase(host_queries_.lower_bound(first), host_queries_.lower_bound(end));
}

}  // namespace rdzv
