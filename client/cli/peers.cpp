#include <fmt/core.h>

#include "client/cli/output.hpp"
#include "client/cli/peers_output.hpp"
#include "client/cli/secret_option.hpp"
#include "client/launch/job_plan.hpp"
#include "proto/network_file.hpp"

namespace rdzv::cli {
namespace {

struct PeersArguments : FleetOptions {
  std::string name;
  std::string step;
  std::string network;
  std::optional<std::string> secret;
  std::optional<Rank> rank;
  bool raw = false;
};

local::FindPeers question_for(const PeersArguments& arguments) {
  local::FindPeers request{.job = arguments.name};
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
  return request;
}

// Nothing if there was no plain exchange.
std::optional<PeerRecords> latest_exchange(const PeersArguments& arguments) try {
  local::FindPeers question = question_for(arguments);
  question.latest = true;
  return gather_records(arguments, question, arguments.rank);
} catch (const Error& error) {
  if (error.code != RDZV_NOT_FOUND) throw;
  return std::nullopt;
}

// A listing with something missing must not pass for the whole.
int show_peers(const PeersArguments& arguments) {
  const PeerRecords records = gather_records(arguments, question_for(arguments), arguments.rank);
  std::optional<PeerRecords> later;
  if (arguments.raw && records.has_endpoints && !records.is_store()) {
    later = latest_exchange(arguments);
  }
  if (arguments.json) {
    print_peers_as_json(later ? *later : records, arguments.rank);
  } else {
    print_peers_as_text(records, arguments.rank, arguments.raw);
    if (later && !later->has_endpoints) {
      print("\n");
      print_peers_as_text(*later, arguments.rank, true);
    }
  }
  flush_output();
  for (const std::string& gap : records.gaps) say(gap);
  if (!records.unanswered.empty()) {
    const auto& [host, error] = records.unanswered[0];
    const size_t more = records.unanswered.size() - 1;
    say(fmt::format("{}{} gave no answer: {}", host,
                    more == 0 ? "" : fmt::format(" and {} more", more), error.message));
  }
  return records.gaps.empty() && records.unanswered.empty() ? 0 : 1;
}

void declare_peers(Parser& parser, PeersArguments& arguments) {
  parser.describe("Show the endpoints and queue pairs of a job or a store",
                  "  rdma-rendezvous peers\n"
                  "  rdma-rendezvous peers train --rank 3\n"
                  "  rdma-rendezvous peers train --hosts 'node[01-16]' --json\n"
                  "  rdma-rendezvous peers --network network.json");
  parser.text({"NAME", "", "The job or store; by default your latest"}, arguments.name);
  parser.number({"--rank", "R", "That rank's queue pairs, with their remote ends"}, arguments.rank,
                0);
  parser.flag("--raw", "Payloads as they were sent, also those of a later exchange", arguments.raw);
  parser.text({"--step", "LABEL", "The exchange that had this label"}, arguments.step);
  parser.text({"--network", "FILE", "The job of this network file"}, arguments.network);
  declare_secret_option(parser, arguments.secret);
  declare_fleet_options(parser, arguments);
}

const Registration kPeers("peers", declare_peers, show_peers);

}  // namespace
}  // namespace rdzv::cli
