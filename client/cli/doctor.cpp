// Is this node ready? Every check runs whatever the others found, so that one run shows it all.
#include <fmt/ranges.h>

#include <algorithm>

#include "client/cli/command.hpp"
#include "client/cli/doctor_policy.hpp"
#include "client/cli/job_options.hpp"
#include "client/cli/output.hpp"
#include "client/cli/query.hpp"
#include "client/launch/hosts.hpp"
#include "common/json.hpp"
#include "common/text.hpp"
#include "proto/version.hpp"

namespace rdzv::cli {
namespace {

constexpr std::chrono::milliseconds kDefaultPatience = 5s;
constexpr size_t kHostsInOneRequest = local::Probe::kMostHosts;

constexpr const char* kStartTheDaemon =
    "Run \"systemctl restart rdma-rendezvousd\", and \"journalctl -u rdma-rendezvousd\" if that "
    "fails. For a daemon of your own, give --socket or set RDMA_RENDEZVOUS_SOCKET.";

struct DoctorArguments : DaemonOptions {
  std::vector<std::string> hosts;
  std::string hostfile;
  bool strict = false;
  DoctorPolicy policy;
  std::chrono::milliseconds timeout = kDefaultPatience;
};

std::vector<HostPort> read_given_hosts(const DoctorArguments& arguments) {
  const std::string list = fmt::format("{}", fmt::join(arguments.hosts, ","));
  const Given file{arguments.hostfile, "--hostfile"};
  return place_in_order(read_hosts({list, "the list of hosts"}, file), 0).hosts;
}

// The daemon and the library word an error as "cause. Remedy".
Diagnosis failure(std::string check, const std::string& text, const char* fallback_remedy) {
  const size_t end = text.find(". ");
  return {std::move(check), Verdict::kFailed, text.substr(0, end),
          end == std::string::npos ? fallback_remedy : text.substr(end + 2)};
}

std::optional<Status> check_daemon(const DoctorArguments& arguments, Duration patience,
                                   Diagnoses& report) {
  try {
    Status status =
        Query(arguments.socket, local::GetStatus{}, patience).next<local::StatusReply>().status;
    std::string message = fmt::format("{} answers, with release {}", status.name, status.release);
    if (status.release != release()) message += fmt::format(" (this command is {})", release());
    report.push_back({"daemon", Verdict::kOk, message});
    if (!status.restart_due.empty()) {
      report.push_back({"restart", Verdict::kWarning, "a restart is due: " + status.restart_due,
                        "Run \"systemctl restart rdma-rendezvousd\", which running jobs outlast. "
                        "After an upgrade, that happens by itself once no job is left."});
    }
    if (status.draining) {
      report.push_back({"drain", Verdict::kFailed,
                        "the daemon is being drained, and takes no new job",
                        "Run \"rdma-rendezvous drain --undo\", or restart it."});
    }
    return status;
  } catch (const Error& error) {
    if (error.code == RDZV_INVALID_ARGUMENT) throw;
    Diagnosis diagnosis = failure("daemon", error.message, kStartTheDaemon);
    if (error.code == RDZV_NO_DAEMON) diagnosis.remedy = kStartTheDaemon;
    report.push_back(diagnosis);
    return std::nullopt;
  }
}

// As many answers as hosts.
std::vector<HostStatus> probe(const DoctorArguments& arguments, const std::vector<HostPort>& hosts,
                              Duration patience) {
  const local::Probe request{hosts, static_cast<uint64_t>(to_ms(patience))};
  // The patience is for each host, and a daemon that is short of descriptors asks two at a time.
  const Duration longest = patience * (std::ssize(hosts) / 2 + 1) + kDefaultPatience;
  try {
    auto reply = Query(arguments.socket, request, longest).next<local::ProbeReply>();
    reply.hosts.resize(hosts.size(), {.problem = "the daemon gave no answer about it"});
    return std::move(reply.hosts);
  } catch (const Error& error) {
    return std::vector<HostStatus>(hosts.size(), {.problem = error.message});
  }
}

// For a problem that the daemon gave without one.
const char* host_remedy(const std::string& problem) {
  if (problem.find("cluster key") != std::string::npos) {
    return "Run doctor there too, and compare the keys that the two show.";
  }
  if (problem.find("is unreachable") != std::string::npos) {
    return "Check its address, that it is up, and the routes and firewalls on the way to it.";
  }
  return "Run doctor there too, and read the logs of both daemons.";
}

Diagnosis judge_host(const HostPort& host, const HostStatus& answer) {
  Diagnosis diagnosis{
      "host", Verdict::kOk,
      fmt::format("{} answers as {}, with release {}", host.text(), answer.name, answer.release)};
  if (!answer.answers) {
    diagnosis = failure("host", answer.problem, host_remedy(answer.problem));
    if (diagnosis.message.find(host.host) == std::string::npos) {
      diagnosis.message = fmt::format("{}: {}", host.text(), diagnosis.message);
    }
  }
  diagnosis.host = host.text();
  return diagnosis;
}

void check_hosts(const DoctorArguments& arguments, const std::vector<HostPort>& hosts,
                 Duration patience, Diagnoses& report) {
  for (auto first = hosts.begin(); first != hosts.end();) {
    const auto last = first + std::min<ptrdiff_t>(kHostsInOneRequest, hosts.end() - first);
    for (const HostStatus& answer : probe(arguments, {first, last}, patience)) {
      report.push_back(judge_host(*first++, answer));
    }
  }
}

const char* verdict_name(Verdict verdict) {
  switch (verdict) {
    case Verdict::kOk: return "ok";
    case Verdict::kWarning: return "warning";
    case Verdict::kFailed: break;
  }
  return "failed";
}

size_t count(const Diagnoses& report, Verdict verdict) {
  return std::count_if(report.begin(), report.end(),
                       [&](const Diagnosis& diagnosis) { return diagnosis.verdict == verdict; });
}

void print_text(const Diagnoses& report, bool ready) {
  for (const Diagnosis& diagnosis : report) {
    print(fmt::format("{:<8} {:<12} {}\n", verdict_name(diagnosis.verdict), diagnosis.check,
                      printable(diagnosis.message)));
    if (!diagnosis.remedy.empty())
      print(fmt::format("{:<22}{}\n", "", printable(diagnosis.remedy)));
  }
  const size_t warnings = count(report, Verdict::kWarning);
  print(fmt::format("{}: {} failed, {} warning{}\n", ready ? "Ready" : "Not ready",
                    count(report, Verdict::kFailed), warnings, warnings == 1 ? "" : "s"));
}

void print_json(const Diagnoses& report, bool ready) {
  std::vector<std::string> checks;
  for (const Diagnosis& diagnosis : report) {
    std::vector<std::pair<std::string_view, std::string>> members{
        {"check", json::string(diagnosis.check)},
        {"status", json::string(verdict_name(diagnosis.verdict))},
        {"message", json::string(diagnosis.message)}};
    if (!diagnosis.remedy.empty()) members.emplace_back("remedy", json::string(diagnosis.remedy));
    if (!diagnosis.host.empty()) members.emplace_back("host", json::string(diagnosis.host));
    checks.push_back(json::object(members));
  }
  print(json::object({{"ok", ready ? "true" : "false"}, {"checks", json::array(checks)}}) + '\n');
}

int doctor(const DoctorArguments& arguments) {
  const Duration patience = arguments.timeout;
  std::vector<HostPort> hosts = read_given_hosts(arguments);

  Diagnoses report;
  const std::optional<Status> daemon = check_daemon(arguments, patience, report);
  if (daemon) {
    check_key(*daemon, !hosts.empty(), report);
    const HostPort& root = daemon->default_root;
    if (!root.host.empty() && std::find(hosts.begin(), hosts.end(), root) == hosts.end()) {
      hosts.push_back(root);
    }
  }
  // These two may wait on the network.
  const std::set<std::string>& ignored = arguments.policy.ignored;
  if (ignored.contains("host")) hosts.clear();
  if (!ignored.contains("name"))
    check_name(daemon ? daemon->name : local_hostname(), patience, report);
  check_descriptors(daemon, report);
  check_rdma(report);
  check_launcher(daemon, report);
  if (daemon) {
    check_hosts(arguments, hosts, patience, report);
  } else if (!hosts.empty()) {
    report.push_back({"host", Verdict::kFailed, "other hosts were not checked",
                      "Only the local daemon can ask them, so start it first."});
  }
  arguments.policy.apply(report);

  const bool ready = count(report, Verdict::kFailed) == 0 &&
                     (!arguments.strict || count(report, Verdict::kWarning) == 0);
  arguments.json ? print_json(report, ready) : print_text(report, ready);
  return ready ? 0 : 1;
}

void declare_doctor(Parser& parser, DoctorArguments& arguments) {
  parser.describe("Check that this node is ready, and that other hosts' daemons answer",
                  "  rdma-rendezvous doctor --require key,rdma\n"
                  "  rdma-rendezvous doctor --strict 'node[01-16]'");
  parser.words({"HOSTS", "", "Hosts to check too, as HOST[:PORT] or Slurm host lists"},
               arguments.hosts);
  parser.text({"--hostfile", "FILE", "Take those hosts from an MPI or PBS host file"},
              arguments.hostfile);
  parser.flag("--strict", "Fail on warnings too", arguments.strict);
  declare_policy_options(parser, arguments.policy);
  parser.duration({"--timeout", "DURATION", "How long to wait for each answer (default: 5s)"},
                  arguments.timeout);
  declare_daemon_options(parser, arguments);
}

const Registration kDoctorCommand("doctor", declare_doctor, doctor);

}  // namespace
}  // namespace rdzv::cli
