// `check`: real RDMA between every pair of ranks. A rank that has no usable device, or whose pairs
// fail, still takes part in every exchange, so that it holds nobody up and its cause is reported.
#include <fmt/core.h>

#include <optional>

#include "client/cli/check_probe.hpp"
#include "client/cli/check_report.hpp"
#include "client/cli/job_options.hpp"
#include "client/cli/output.hpp"
#include "client/verbs/endpoint.hpp"
#include "client/verbs/rounds.hpp"
#include "common/address.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

using rdma_rendezvous::Job;
using rdma_rendezvous::verbs::Endpoint;
using verbs::tell_all;
using verbs::tell_each;

// A silent peer then fails in about 4 s, where the library's default takes 30.
constexpr int kAckTimeout = 17;

struct Arguments : JobOptions {
  rdma_rendezvous::verbs::Options verbs{.ack_timeout = kAckTimeout};
};

int read_mtu(const std::string& given) {
  const auto mtu = static_cast<int>(Parser::read_number(given, 0, INT32_MAX));
  if (verbs::is_mtu(mtu)) return mtu;
  throw ParseError(fmt::format("{} is not an RDMA MTU; use {}", mtu, verbs::kMtuChoices));
}

CheckedRank read_greeting(const std::string& text) {
  const json::Value greeting = json::parse(text, {.keep_depth = 1});
  const json::Value* host = greeting.find("host");
  const json::Value* port = greeting.find("port");
  const json::Value* problem = greeting.find("problem");
  if (host == nullptr || (port == nullptr && problem == nullptr)) {
    throw ParseError("it is not a greeting");
  }
  if (port == nullptr) return {.host = printable(host->string), .problem = problem->string};
  return {.host = printable(host->string), .port = Endpoint::from_json(port->raw)};
}

std::vector<CheckedRank> greet(Job& job, const std::optional<Probe>& probe,
                               const std::string& problem) {
  std::vector<std::string> greetings;
  try {
    greetings = tell_all(job.get(),
                         json::object({{"host", json::string(local_hostname())},
                                       {probe ? "port" : "problem",
                                        probe ? probe->port().to_json() : json::string(problem)}}));
  } catch (const rdma_rendezvous::Error&) {
    if (!probe) say(problem);  // there will be no report to say it
    throw;
  }
  std::vector<CheckedRank> ranks;
  for (Rank rank = 0; rank < greetings.size(); rank++) {
    try {
      ranks.push_back(read_greeting(greetings[rank]));
    } catch (const ParseError&) {
      throw Error(RDZV_MISMATCH, fmt::format("rank {} of this job is not running `check`", rank),
                  {rank});
    }
  }
  return ranks;
}

std::map<Rank, Finding> exercise(Job& job, std::optional<Probe>& probe) {
  // The others wait for this rank no longer than the job's timeout.
  const Duration patience = std::chrono::duration_cast<Duration>(job.timeout()) / 3;
  const auto offers = tell_each(job.get(), probe ? probe->offers() : std::map<Rank, std::string>());
  if (probe) probe->connect(offers, patience);
  job.barrier();
  if (probe) probe->transfer(patience);
  job.barrier();
  if (!probe) return {};
  probe->inspect_arrivals(patience);
  probe->measure_round_trips(patience);
  return probe->findings();
}

// Returns what the other ranks print, as JSON.
std::string print_report(std::vector<CheckedRank> ranks,
                         const std::map<Rank, std::string>& findings, bool as_json) {
  for (const auto& [rank, text] : findings) ranks[rank].findings = decode_findings(text);
  const CheckReport report(std::move(ranks));
  if (auto rows = report.port_table(); !as_json && !rows.empty()) print_table(std::move(rows));
  print(as_json ? report.json(true) + "\n" : report.text());
  flush_output();
  if (const std::string verdict = report.verdict(); !verdict.empty()) say(verdict);
  return json::object(
      {{"summary", report.json(false)}, {"verdict", json::string(report.verdict(Length::kBrief))}});
}

int run(const Arguments& arguments) {
  Job job = join_job(arguments);
  std::optional<Probe> probe;
  std::string problem;
  int failure_status = 1;
  try {
    probe.emplace(job, arguments.verbs);
  } catch (const rdma_rendezvous::Error& error) {
    problem = error.what();
    failure_status = error.exit_status();
  }

  std::vector<CheckedRank> ranks = greet(job, probe, problem);
  const auto findings = tell_each(job.get(), {{0, encode_findings(exercise(job, probe))}});
  // Rank 0 prints before the others hear the verdict, since a launcher may end the whole job as
  // soon as one rank exits with a failure.
  const bool as_json = arguments.json;
  const std::string text = tell_all(
      job.get(), job.rank() == 0 ? print_report(std::move(ranks), findings, as_json) : "null")[0];
  const json::Value outcome = json::parse(text, {.keep_depth = 1});
  const json::Value* summary = outcome.find("summary");
  const json::Value* verdict = outcome.find("verdict");
  if (summary == nullptr || verdict == nullptr) {
    throw Error(RDZV_MISMATCH, "rank 0 sent no verdict. Does it run the same release?", {0});
  }
  if (as_json && job.rank() != 0) print(std::string(summary->raw) + "\n");
  if (verdict->string.empty()) return 0;
  if (job.rank() != 0) say(verdict->string + "; see rank 0's output");
  return failure_status;
}

void declare(Parser& parser, Arguments& arguments) {
  parser.describe("Verify real RDMA between every pair of ranks; rank 0 prints the report",
                  "  rdma-rendezvous run -n 4 -- rdma-rendezvous check\n"
                  "  srun -N 8 rdma-rendezvous check --gid-subnet 10.1.0.0/16");
  rdma_rendezvous::verbs::Options& options = arguments.verbs;
  parser.text({"--device", "NAME[:PORT]", "The RDMA device (default: the one with the best port)"},
              options.device);
  parser.number({"--gid-index", "N", "The entry of the GID table (default: the best)"},
                options.gid_index, 0, 255);
  parser.text(
      {"--gid-subnet", "NETWORK", "Use only a GID within this network, such as 10.1.0.0/16"},
      options.gid_subnet);
  parser.custom({"--mtu", "BYTES", "The largest path MTU to use, from 256 to 4096"},
                [&options](const std::string& given) { options.mtu = read_mtu(given); });
  parser.number({"--service-level", "N", "The service level, from 0 to 15"}, options.service_level,
                0, 15);
  parser.number({"--traffic-class", "N", "The traffic class, from 0 to 255"}, options.traffic_class,
                0, 255);
  parser.number({"--pkey-index", "N", "The entry of the partition key table"}, options.pkey_index,
                0, 65535);
  parser.number(
      {"--ack-timeout", "N", "Retry a packet after 4.096 us times 2 to this power (default: 17)"},
      options.ack_timeout, 0, 31);
  declare_job_options(parser, arguments);
}

const Registration kRegistration("check", declare, run);

}  // namespace
}  // namespace rdzv::cli
