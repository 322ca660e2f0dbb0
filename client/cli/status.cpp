#include <fmt/ranges.h>

#include <algorithm>

#include "client/cli/fleet_status.hpp"
#include "client/cli/job_status.hpp"
#include "client/cli/output.hpp"
#include "client/cli/store_status.hpp"
#include "client/verbs/fields.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

using verbs::fields::array_of;
using verbs::fields::Members;

struct StatusArguments : FleetOptions {
  std::string name;
};

const char* security_name(Security security) {
  switch (security) {
    case Security::kClosed: return "closed";
    case Security::kKeyed: return "keyed";
    case Security::kInsecure: return "insecure";
  }
  return "unknown";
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

Members status_members(const Status& status) {
  return {{"name", json::string(status.name)},
          {"version", json::string(status.release)},
          {"id", json::string(fmt::format("{:016x}", status.id))},
          {"uptime_ms", std::to_string(status.uptime_ms)},
          {"security", json::string(security_name(status.security))},
          {"keys", array_of(status.key_ids, json::string)},
          {"listening", array_of(status.listening, address_json)},
          {"draining", status.draining ? "true" : "false"},
          {"restart_due", status.restart_due.empty() ? "null" : json::string(status.restart_due)},
          {"jobs", array_of(status.jobs, job_json)},
          {"stores", array_of(status.stores, store_json)},
          {"links", array_of(status.links, link_json)}};
}

std::string host_json(const HostAnswer<local::StatusReply>& answer) {
  if (answer.error) return unanswered_json(answer.host, *answer.error);
  Members members = status_members(answer.reply.status);
  members.emplace(members.begin(), "host", json::string(answer.host));
  return json::object(members);
}

void print_daemon(const Status& status) {
  std::vector<std::string> addresses(status.listening.size());
  std::ranges::transform(status.listening, addresses.begin(), &Address::text);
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

void print_jobs(const std::vector<JobStatus>& jobs, const std::string& name) {
  if (jobs.empty()) return print(no_jobs(name));
  std::vector<std::vector<std::string>> rows{{"JOB", "UID", "PROTOCOL", "SIZE", "ROOT", "STATE",
                                              "AGE", "ROUNDS", "LOCAL", "MISSING", "DETAIL"}};
  for (const JobStatus& job : jobs) {
    rows.push_back({label_of(job), std::to_string(job.uid), protocol_name(job), size_of(job),
                    or_dash(job.root), state_name(job.state), format_age(job.age_ms),
                    std::to_string(job.rounds), or_dash(job.local_ranks.numbers()),
                    or_dash(job.missing.numbers()), detail_of(job)});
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

// A listing with a host missing must not pass for the whole.
int show_hosts(const std::vector<HostAnswer<local::StatusReply>>& answers,
               const StatusArguments& arguments) {
  if (arguments.json) {
    print(json::object({{"hosts", array_of(answers, host_json)}}) + '\n');
  } else {
    print_fleet(answers, arguments.name);
  }
  const auto silent =
      std::ranges::count_if(answers, [](auto& each) { return each.error.has_value(); });
  if (silent == 0) return 0;
  flush_output();
  say(fmt::format("{} of {} hosts gave no status", silent, answers.size()));
  return 1;
}

// With its subgroups, which are named as in "train/0".
void keep_only(const std::string& name, Status& status) {
  std::erase_if(status.jobs, [&](const JobStatus& job) {
    return job.name != name && !job.name.starts_with(name + '/');
  });
  std::erase_if(status.stores, [&](const StoreStatus& store) { return store.name != name; });
}

int show_status(const StatusArguments& arguments) {
  auto answers = ask(arguments, local::GetStatus{});
  if (!arguments.name.empty()) {
    for (auto& answer : answers) keep_only(arguments.name, answer.reply.status);
  }
  if (arguments.names_hosts()) return show_hosts(answers, arguments);
  const Status& status = answers.at(0).reply.status;
  if (arguments.json) {
    print(json::object(status_members(status)) + '\n');
    return 0;
  }
  print_daemon(status);
  print("\n");
  print_jobs(status.jobs, arguments.name);
  print("\n");
  print_stores(status.stores);
  print_links(status.links);
  return 0;
}

void declare_status(Parser& parser, StatusArguments& arguments) {
  parser.describe("Show the jobs of this host or of a cluster, and who they wait for",
                  "  rdma-rendezvous status\n"
                  "  rdma-rendezvous status train --hosts 'node[01-16]' --json");
  parser.text({"NAME", "", "Only this job, with its subgroups, or this store"}, arguments.name);
  declare_fleet_options(parser, arguments);
}

const Registration kStatus("status", declare_status, show_status);

}  // namespace
}  // namespace rdzv::cli
