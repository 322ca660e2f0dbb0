// `check`: real RDMA between the ranks of a job, and a verdict for each port.
#include <cerrno>
#include <fstream>
#include <rdma_rendezvous/verbs.hpp>

#include "client/cli/check/report.hpp"
#include "client/cli/check/session.hpp"
#include "client/cli/output.hpp"
#include "client/verbs/fields.hpp"
#include "proto/error.hpp"

namespace rdzv::check {
namespace {

using cli::Parser;

// A silent peer then fails in about 4 s, where the library's default takes 30.
constexpr int kAckTimeout = 17;

struct Arguments : cli::JobOptions {
  rdma_rendezvous::verbs::Options verbs{.ack_timeout = kAckTimeout};
  bool connect_all = false;
  bool all_devices = false;
  bool bandwidth = false;
  bool quick = false;
  std::optional<uint32_t> rounds;
  std::optional<uint32_t> tolerance;
  std::string report;
};

int read_mtu(const std::string& given) {
  const auto mtu = static_cast<int>(Parser::read_number(given, 0, INT32_MAX));
  if (verbs::is_mtu(mtu)) return mtu;
  throw ParseError(fmt::format("{} is not an RDMA MTU; use {}", mtu, verbs::kMtuChoices));
}

Plan read_plan(const Arguments& arguments) {
  if (!arguments.bandwidth && (arguments.quick || arguments.rounds || arguments.tolerance)) {
    throw Error(RDZV_INVALID_ARGUMENT,
                "--quick, --rounds and --tolerance are only for --bandwidth");
  }
  if (arguments.quick && arguments.rounds)
    throw Error(RDZV_INVALID_ARGUMENT, "--quick is --rounds 1; give only one of them");
  return {arguments.all_devices, arguments.bandwidth,
          arguments.quick ? 1 : arguments.rounds.value_or(kDefaultRounds), arguments.tolerance};
}

void write_file(const std::string& path, const std::string& text, std::ios::openmode mode) {
  std::ofstream file(path, mode);
  file << text;
  file.close();
  if (!file)
    throw Error(RDZV_IO,
                fmt::format("--report: cannot write {}: {}", printable(path), errno_text(errno)));
}

// Ranks that come too late form a team of their own, which must not replace the others' report.
bool may_write_report(const Team& team) {
  return team.leader() == 0 || team.ranks().size() >= team.missing().count();
}

// Returns what the other ranks print, as JSON.
std::string print_report(const Report& report, bool as_json) {
  if (auto rows = report.port_table(); !as_json && !rows.empty()) cli::print_table(std::move(rows));
  cli::print(as_json ? report.json(true) + "\n" : report.text());
  cli::flush_output();
  if (const std::string verdict = report.verdict(); !verdict.empty()) cli::say(verdict);
  return json::object(
      {{"summary", report.json(false)}, {"verdict", json::string(report.verdict(Length::kBrief))}});
}

// Through the public library, as a program would. The choice comes first, to show it even if no
// data moves.
int connect_as_a_job(const Arguments& arguments) {
  cli::refuse_if(
      arguments.all_devices || arguments.bandwidth || arguments.json || !arguments.report.empty(),
      "--connect-all goes with none of --all-devices, --bandwidth, --json and --report");
  rdma_rendezvous::Job job = cli::join_job(arguments);
  rdma_rendezvous::verbs::Options options = arguments.verbs;
  {
    const auto device = rdma_rendezvous::verbs::choose(job, options);
    cli::print(fmt::format("rank {} gets {}: {}\n", job.rank(),
                           verbs::location(*device.rail().port), device.rail().why));
    cli::flush_output();
  }
  options.prove = true;
  const auto mesh = rdma_rendezvous::verbs::connect_all(job, options);
  cli::print(fmt::format("rank {} wrote to its {} peers from {}\n", job.rank(), mesh.peers().size(),
                         verbs::location(*mesh.rail(0).port)));
  job.barrier();
  return 0;
}

int run(const Arguments& arguments) {
  const Plan plan = read_plan(arguments);
  if (arguments.connect_all) return connect_as_a_job(arguments);
  Team team(arguments);
  Adapters adapters(team.job().get(), arguments.verbs.to_c());
  Session session(team, adapters, plan);
  session.greet();

  const bool leads = team.rank() == team.leader();
  const bool writes = leads && !arguments.report.empty() && may_write_report(team);
  if (writes)
    write_file(arguments.report, "", std::ios::app);  // better to fail now than at the end
  if (leads && !writes && !arguments.report.empty())
    cli::say("most ranks are missing, rank 0 among them, so --report is not written");

  // The leader prints before the others hear the verdict, since a launcher may end the whole job as
  // soon as one rank exits with a failure.
  std::string mine = "null";
  if (std::optional<Fabric> fabric = session.run()) {
    fabric->missing = team.missing();
    fabric->missing_message = team.why_missing();
    const Report report(*fabric);
    mine = print_report(report, arguments.json);
    if (writes) write_file(arguments.report, report.html(team.name()), std::ios::trunc);
  }
  const std::string text = team.tell_all(mine).at(team.leader());
  const json::Value outcome = json::parse(text, {.keep_depth = 1});
  const std::string verdict = verbs::fields::text(outcome, "verdict");
  const std::string_view summary = verbs::fields::required(outcome, "summary").raw;
  if (arguments.json && !leads) cli::print(std::string(summary) + "\n");
  if (verdict.empty()) return 0;
  if (!leads) cli::say(fmt::format("{}; see rank {}'s output", verdict, team.leader()));
  return team.missing().empty() ? adapters.failure_status() : exit_status(RDZV_TIMEOUT);
}

void declare(Parser& parser, Arguments& arguments) {
  parser.describe(
      "Verify real RDMA between the ranks, and name faulty ports; rank 0 prints the report",
      "  rdma-rendezvous run -n 4 -- rdma-rendezvous check\n"
      "  srun -N 8 rdma-rendezvous check --gid-subnet 10.1.0.0/16\n"
      "  srun -N 500 rdma-rendezvous check --all-devices --bandwidth --report r.html");
  parser.flag("--connect-all", "Only connect as a program does, and say why each rank has its port",
              arguments.connect_all);
  parser.flag("--all-devices", "Test every active port, rail by rail", arguments.all_devices);
  parser.flag("--bandwidth", "Also measure bandwidth, and name slow ports", arguments.bandwidth);
  parser.flag("--quick", "With --bandwidth: only one round", arguments.quick);
  parser.number({"--rounds", "N", "With --bandwidth: the most rounds on each rail (default: 32)"},
                arguments.rounds, 1);
  parser.number(
      {"--tolerance", "PERCENT", "With --bandwidth: how far below the usual is slow (default: 10)"},
      arguments.tolerance, 1, 99);
  parser.text({"--report", "FILE", "Also write the report as one HTML page"}, arguments.report);

  rdma_rendezvous::verbs::Options& options = arguments.verbs;
  parser.text({"--device", "NAME[:PORT]", "The RDMA device, or a list (default: as for any job)"},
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
  parser.custom({"--pkey", "KEY", "The partition key, such as 0x8001"},
                [&options](const std::string& given) { options.pkey = verbs::parse_pkey(given); });
  parser.number({"--pkey-index", "N", "The entry of the partition key table"}, options.pkey_index,
                0, 65535);
  parser.number(
      {"--ack-timeout", "N", "Retry a packet after 4.096 us times 2 to this power (default: 17)"},
      options.ack_timeout, 0, 31);
  declare_job_options(parser, arguments);
}

const cli::Registration kRegistration("check", declare, run);

}  // namespace
}  // namespace rdzv::check
