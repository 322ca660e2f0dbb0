#include "client/cli/peers_output.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "client/cli/job_status.hpp"
#include "client/cli/output.hpp"
#include "client/cli/shown_endpoint.hpp"
#include "client/verbs/endpoint.hpp"
#include "client/verbs/fields.hpp"
#include "common/text.hpp"
#include "proto/endpoint_payload.hpp"

namespace rdzv::cli {
namespace {

using verbs::fields::array_of;
using Row = std::vector<std::string>;

// An end that is not known is empty.
struct QueuePair {
  ShownEndpoint local;
  ShownEndpoint remote;
  std::optional<Rank> peer;
};

std::vector<QueuePair> pairs_in(const local::Pairing& pairing) {
  std::vector<ShownEndpoint> ours = endpoints_in(pairing.local);
  std::vector<ShownEndpoint> theirs = endpoints_in(pairing.remote);
  std::vector<QueuePair> pairs(std::max(ours.size(), theirs.size()));
  for (size_t i = 0; i < ours.size(); i++) pairs[i].local = std::move(ours[i]);
  for (size_t i = 0; i < theirs.size(); i++) pairs[i].remote = std::move(theirs[i]);
  return pairs;
}

std::vector<QueuePair> pairs_of(const PeerRecords& records, Rank rank) {
  const auto& payload = records.payloads[rank];
  if (!records.pairs) {
    return records.connections.empty() ? pairs_in({.local = payload.value_or("")})
                                       : std::vector<QueuePair>();
  }
  std::vector<QueuePair> all;
  for (const local::Pairing& pairing : *records.pairs) {
    for (QueuePair& pair : pairs_in(pairing)) all.emplace_back(std::move(pair)).peer = pairing.peer;
  }
  return all;
}

const char* role_of(const local::Pairing& connection) {
  return connection.dials ? "dials" : "listens";
}

Row operator+(Row row, const Row& more) {
  row.insert(row.end(), more.begin(), more.end());
  return row;
}

Row own_heading() { return {"HOST", "DEVICE", "QPN", "PSN", "LID/GID", "MTU"}; }
Row peer_heading() { return {"PEER-HOST", "PEER-DEVICE", "PEER-QPN", "PEER-PSN", "PEER-LID/GID"}; }

// A daemon's name for a host comes before the endpoint's, which may be a container's.
Row peer_cells(const ShownEndpoint& end, const std::optional<std::string>& host) {
  return {or_dash(host.value_or(end.host)), or_dash(end.device), or_dash(end.qpn), or_dash(end.psn),
          or_dash(end.address)};
}

Row own_cells(const ShownEndpoint& end, const std::optional<std::string>& host) {
  return peer_cells(end, host) + Row{or_dash(end.mtu)};
}

void print_title(const PeerRecords& records) {
  const JobStatus& job = records.job;
  if (records.is_store()) return print(fmt::format("store {}\n", quote(job.name)));
  const std::string step = job.step.empty() ? "" : ", step " + quote(job.step);
  print(fmt::format("job {}{}: {}, size {}, {} for {}{}{}\n", quote(job.name), step,
                    protocol_name(job), job.size, state_name(job.state), format_age(job.age_ms),
                    job.detail.empty() ? "" : ": ", printable(job.detail)));
}

void print_section(std::vector<Row> rows) {
  print("\n");
  print_table(std::move(rows));
}

// Without memory keys. Of the verbs library's own messages, only a failure means anything to a
// user.
std::string shown_payload(std::string_view payload) {
  if (member_of(payload, verbs::kMarker).empty()) return without_memory_keys(payload);
  const std::string_view failure = member_of(payload, "failure");
  return failure.empty() ? "-" : fmt::format("failed: {}", failure);
}

void print_payloads(const PeerRecords& records, std::optional<Rank> only, bool raw) {
  std::vector<Row> rows{{"RANK", "HOST", "ENDPOINT"}};
  for (Rank rank = 0; rank < records.payloads.size(); rank++) {
    if (only.value_or(rank) != rank) continue;
    const auto& payload = records.payloads[rank];
    rows.push_back({std::to_string(rank), records.host_of(rank).value_or("-"),
                    !payload ? "-"
                    : raw    ? json::minify(*payload)
                             : shown_payload(*payload)});
  }
  print_section(std::move(rows));
}

void print_endpoints(const PeerRecords& records) {
  std::vector<Row> rows{Row{"RANK"} + own_heading()};
  for (Rank rank = 0; rank < records.payloads.size(); rank++) {
    const std::string payload = records.payloads[rank].value_or("null");
    const std::vector<ShownEndpoint> endpoints = endpoints_in(payload);
    const auto add = [&](const ShownEndpoint& endpoint) {
      rows.push_back(Row{std::to_string(rank)} + own_cells(endpoint, records.host_of(rank)));
    };
    std::ranges::for_each(endpoints, add);
    if (!endpoints.empty()) continue;
    add({});
    if (payload == "null") continue;
    rows.back().push_back(shown_payload(payload));
    rows[0].resize(rows.back().size(), "PAYLOAD");
  }
  print_section(std::move(rows));
}

void print_pairs(const PeerRecords& records, Rank rank) {
  std::vector<Row> rows{Row{"RANK"} + own_heading() + Row{"PEER"} + peer_heading()};
  for (const auto& [local, remote, peer] : pairs_of(records, rank)) {
    rows.push_back(Row{std::to_string(rank)} + own_cells(local, records.host_of(rank)) +
                   Row{peer ? std::to_string(*peer) : "-"} +
                   peer_cells(remote, peer ? records.host_of(*peer) : std::nullopt));
  }
  if (rows.size() > 1) return print_section(std::move(rows));
  if (records.connections.empty()) print(fmt::format("\nNo queue pairs of rank {}.\n", rank));
}

void print_connections(const PeerRecords& records) {
  const bool by_rank = !records.is_store();
  std::vector<Row> rows{Row{"NAME", "ROLE", "STATE", by_rank ? "RANK" : "PID"} + own_heading() +
                        peer_heading()};
  for (const auto& [host, connection] : records.connections) {
    const Row start{connection.name, role_of(connection), connection.open ? "open" : "closed",
                    std::to_string(by_rank ? connection.rank : connection.pid)};
    const auto named = host.empty() ? std::nullopt : std::optional(host);
    for (const QueuePair& pair : pairs_in(connection)) {
      rows.push_back(start + own_cells(pair.local, named) + peer_cells(pair.remote, std::nullopt));
    }
  }
  print_section(std::move(rows));
}

std::string pairs_json(const std::vector<QueuePair>& pairs) {
  const auto or_null = [](const ShownEndpoint& end) {
    return end.json.empty() ? "null" : end.json;
  };
  return array_of(pairs, [&](const QueuePair& pair) {
    return json::object({{"peer", pair.peer ? std::to_string(*pair.peer) : "null"},
                         {"local", or_null(pair.local)},
                         {"remote", or_null(pair.remote)}});
  });
}

std::string connections_json(const PeerRecords& records) {
  return array_of(records.connections, [&](const auto& each) {
    const auto& [host, connection] = each;
    return json::object({{"name", json::string(connection.name)},
                         {"role", json::string(role_of(connection))},
                         {"open", connection.open ? "true" : "false"},
                         {"host", host.empty() ? "null" : json::string(host)},
                         {"pid", connection.pid == 0 ? "null" : std::to_string(connection.pid)},
                         {"rank", records.is_store() ? "null" : std::to_string(connection.rank)},
                         {"queue_pairs", pairs_json(pairs_in(connection))}});
  });
}

std::vector<std::pair<std::string_view, std::string>> job_members(const PeerRecords& records) {
  const JobStatus& job = records.job;
  if (records.is_store()) {
    return {{"name", json::string(job.name)},
            {"uid", std::to_string(job.uid)},
            {"protected", job.has_secret ? "true" : "false"}};
  }
  std::vector<std::string> hosts;
  std::vector<std::string> endpoints;
  for (Rank rank = 0; rank < job.size; rank++) {
    const auto host = records.host_of(rank);
    hosts.push_back(host ? json::string(*host) : "null");
    endpoints.push_back(records.payloads[rank].value_or("null"));
  }
  auto members = json_members(job);
  members.emplace_back("hosts", json::array(hosts));
  members.emplace_back("endpoints", json::array(endpoints));
  return members;
}

}  // namespace

void print_peers_as_text(const PeerRecords& records, std::optional<Rank> rank, bool raw) {
  print_title(records);
  const auto is_known = [](const auto& payload) { return payload.has_value(); };
  const bool has_payloads = std::ranges::any_of(records.payloads, is_known);
  if ((raw && has_payloads) || !records.has_endpoints) {
    print_payloads(records, rank, raw);
  } else if (rank) {
    print_pairs(records, *rank);
  } else if (has_payloads || records.connections.empty()) {
    print_endpoints(records);
  }
  if (!records.connections.empty()) print_connections(records);
}

void print_peers_as_json(const PeerRecords& records, std::optional<Rank> rank) {
  auto members = job_members(records);
  if (rank) members.emplace_back("queue_pairs", pairs_json(pairs_of(records, *rank)));
  members.emplace_back("connections", connections_json(records));
  members.emplace_back("unanswered", array_of(records.unanswered, [](const auto& each) {
                         const auto& [host, error] = each;
                         return unanswered_json(host, error);
                       }));
  print(json::object(members));
  print("\n");
}

}  // namespace rdzv::cli
