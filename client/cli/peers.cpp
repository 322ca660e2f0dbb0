#include <fmt/core.h>

#include "client/cli/job_options.hpp"
#include "client/cli/job_status.hpp"
#include "client/cli/output.hpp"
#include "client/cli/payload.hpp"
#include "client/cli/query.hpp"
#include "client/cli/secret_option.hpp"
#include "client/launch/job_plan.hpp"
#include "common/json.hpp"
#include "common/text.hpp"
#include "proto/network_file.hpp"

namespace rdzv::cli {
namespace {

struct Arguments : DaemonOptions {
  std::string name;
  std::string step;
  std::string network;
  std::optional<std::string> secret;
};

std::optional<std::string> host_of(const Placement& placement, Rank rank) {
  if (rank >= placement.host_of.size() || placement.host_of[rank] >= placement.hosts.size()) {
    return std::nullopt;
  }
  return placement.hosts[placement.host_of[rank]].host;
}

std::optional<std::string> endpoint_of(const ResultTable& table, Rank rank) {
  const auto entry = table.from(rank);
  if (!entry) return std::nullopt;
  return payload_json(entry->kind == Kind::kJson, entry->data);
}

void print_as_json(const local::PeersReply& peers, const ResultTable& table) {
  std::vector<std::string> hosts;
  std::vector<std::string> endpoints;
  for (Rank rank = 0; rank < peers.job.size; rank++) {
    const auto host = host_of(peers.placement, rank);
    hosts.push_back(host ? json::string(*host) : "null");
    endpoints.push_back(endpoint_of(table, rank).value_or("null"));
  }
  auto members = json_members(peers.job);
  members.emplace_back("hosts", json::array(hosts));
  members.emplace_back("endpoints", json::array(endpoints));
  print(json::object(members));
  print("\n");
}

void print_as_table(const local::PeersReply& peers, const ResultTable& table) {
  const JobStatus& job = peers.job;
  const std::string step = job.step.empty() ? "" : ", step " + quote(job.step);
  print(fmt::format("job {}{}: {}, size {}, {} for {}{}{}\n\n", quote(job.name), step,
                    protocol_name(job), job.size, state_name(job.state), format_age(job.age_ms),
                    job.detail.empty() ? "" : ": ", printable(job.detail)));
  std::vector<std::vector<std::string>> rows{{"RANK", "HOST", "ENDPOINT"}};
  for (Rank rank = 0; rank < job.size; rank++) {
    const auto endpoint = endpoint_of(table, rank);
    rows.push_back({std::to_string(rank), host_of(peers.placement, rank).value_or("-"),
                    endpoint ? json::minify(*endpoint) : "-"});
  }
  print_table(std::move(rows));
}

int show_peers(const Arguments& arguments) {
  local::GetPeers request{.job = arguments.name};
  if (!arguments.network.empty()) {
    if (!arguments.name.empty()) {
      throw Error(RDZV_INVALID_ARGUMENT, "give either a job's name or --network FILE");
    }
    request.network = load_network_file(arguments.network).hosts;
    request.job = network_job_name(request.network);
  }
  if (!arguments.step.empty() && request.job.empty()) {
    throw Error(RDZV_INVALID_ARGUMENT, "--step needs a job's name or --network FILE");
  }
  request.job =
      name_with_step(name_with_secret(request.job, digest_for(arguments.secret)), arguments.step);
  Query query(arguments.socket, request);
  const auto peers = query.next<local::PeersReply>();
  const ResultBuffer endpoints = query.next_result();
  (arguments.json ? print_as_json : print_as_table)(peers, endpoints.table());
  return 0;
}

void declare(Parser& parser, Arguments& arguments) {
  parser.describe("Show a job's latest endpoints, by rank",
                  "  rdma-rendezvous peers\n"
                  "  rdma-rendezvous peers train --json\n"
                  "  rdma-rendezvous peers --network network.json");
  parser.text({"NAME", "", "The job; by default your latest on this host"}, arguments.name);
  parser.text({"--step", "LABEL", "The job whose first call had this label"}, arguments.step);
  parser.text({"--network", "FILE", "The job of this network file"}, arguments.network);
  declare_secret_option(parser, arguments.secret);
  declare_daemon_options(parser, arguments);
}

const Registration kRegistration("peers", declare, show_peers);

}  // namespace
}  // namespace rdzv::cli
