#include <fmt/ranges.h>

#include "client/cli/job_options.hpp"
#include "client/cli/job_status.hpp"
#include "client/cli/output.hpp"
#include "client/cli/query.hpp"
#include "client/cli/store_status.hpp"
#include "common/json.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

const char* security_name(Security security) {
  switch (security) {
    case Security::kClosed: return "closed";
    case Security::kKeyed: return "keyed";
    case Security::kInsecure: return "insecure";
  }
  return "unknown";
}

std::vector<std::string> map_to_text(const auto& items, const auto& convert) {
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (const auto& item : items) texts.push_back(convert(item));
  return texts;
}

std::string address_json(const Address& address) { return json::string(address.text()); }

std::string job_json(const JobStatus& job) { return json::object(json_members(job)); }

std::string link_json(const LinkStatus& link) {
  return json::object({{"peer", json::string(link.peer)},
                       {"address", json::string(link.address)},
                       {"up", link.up ? "true" : "false"},
                       {"idle_ms", std::to_string(link.idle_ms)},
                       {"bytes_sent", std::to_string(link.bytes_sent)},
                       {"bytes_received", std::to_string(link.bytes_received)},
                       {"detail", json::string(link.detail)},
                       {"tunnelled", link.tunnelled ? "true" : "false"},
                       {"messages_sent", std::to_string(link.messages_sent)},
                       {"messages_received", std::to_string(link.messages_received)}});
}

std::string status_json(const Status& status) {
  return json::object(
      {{"name", json::string(status.name)},
       {"version", json::string(status.release)},
       {"id", json::string(fmt::format("{:016x}", status.id))},
       {"uptime_ms", std::to_string(status.uptime_ms)},
       {"security", json::string(security_name(status.security))},
       {"listening", json::array(map_to_text(status.listening, address_json))},
       {"draining", status.draining ? "true" : "false"},
       {"restart_due", status.restart_due.empty() ? "null" : json::string(status.restart_due)},
       {"jobs", json::array(map_to_text(status.jobs, job_json))},
       {"stores", json::array(map_to_text(status.stores, store_json))},
       {"links", json::array(map_to_text(status.links, link_json))}});
}

std::string or_dash(const std::string& text) { return text.empty() ? "-" : text; }

void print_daemon(const Status& status) {
  const auto addresses = map_to_text(status.listening, [](const Address& a) { return a.text(); });
  print(fmt::format(
      "{}: rdma-rendezvousd {}, up {}, {}, {}\n", printable(status.name), printable(status.release),
      format_age(status.uptime_ms), security_name(status.security),
      addresses.empty() ? "serving only this host"
                        : fmt::format("listening on {}", fmt::join(addresses, ", "))));
  if (status.draining) print("It is being drained, and takes no new job.\n");
  if (!status.restart_due.empty()) {
    print(fmt::format("A restart is due: {}.\n", printable(status.restart_due)));
  }
}

void print_jobs(const std::vector<JobStatus>& jobs) {
  if (jobs.empty()) return print("No jobs.\n");
  std::vector<std::vector<std::string>> rows{{"JOB", "UID", "PROTOCOL", "SIZE", "ROOT", "STATE",
                                              "AGE", "ROUNDS", "LOCAL", "MISSING", "DETAIL"}};
  for (const JobStatus& job : jobs) {
    std::string name(name_of(job));
    if (!step_of(job).empty()) name += fmt::format(" (step {})", step_of(job));
    rows.push_back({name, std::to_string(job.uid), protocol_name(job), std::to_string(job.size),
                    or_dash(job.root), state_name(job.state), format_age(job.age_ms),
                    std::to_string(job.rounds), or_dash(job.local_ranks.numbers()),
                    or_dash(job.missing.numbers()), job.detail});
  }
  print_table(std::move(rows));
}

void print_links(const std::vector<LinkStatus>& links) {
  if (links.empty()) return print("No links.\n");
  std::vector<std::vector<std::string>> rows{
      {"PEER", "ADDRESS", "STATE", "IDLE", "SENT", "RECEIVED", "DETAIL"}};
  for (const LinkStatus& link : links) {
    rows.push_back({or_dash(link.peer), or_dash(link.address),
                    link.tunnelled ? "tunnelled"
                    : link.up      ? "up"
                                   : "down",
                    format_age(link.idle_ms), std::to_string(link.bytes_sent),
                    std::to_string(link.bytes_received), link.detail});
  }
  print_table(std::move(rows));
}

int show_status(const DaemonOptions& arguments) {
  const Status status =
      Query(arguments.socket, local::GetStatus{}).next<local::StatusReply>().status;
  if (arguments.json) {
    print(status_json(status) + '\n');
    return 0;
  }
  print_daemon(status);
  print("\n");
  print_jobs(status.jobs);
  print("\n");
  print_stores(status.stores);
  print_links(status.links);
  return 0;
}

void declare(Parser& parser, DaemonOptions& arguments) {
  parser.describe("Show the local daemon's jobs, who they wait for, and its links",
                  "  rdma-rendezvous status\n"
                  "  rdma-rendezvous status --json");
  declare_daemon_options(parser, arguments);
}

const Registration kRegistration("status", declare, show_status);

}  // namespace
}  // namespace rdzv::cli
