#include "client/cli/exec/present_root.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "client/cli/fleet.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

using Statuses = std::vector<HostAnswer<local::StatusReply>>;

// A host that is down delays each look by this much.
constexpr std::chrono::milliseconds kHostPatience = 2s;

Statuses statuses_at(const std::string& socket, const std::vector<HostPort>& places) {
  FleetOptions options;
  options.socket = socket;
  options.timeout = kHostPatience;
  for (const HostPort& place : places) {
    options.hosts += (options.hosts.empty() ? "" : ",") + place.text();
  }
  return ask(options, local::GetStatus{});
}

// The command most likely joins the job that has the launch's name, and never the tasks' own. That
// one counts only before the commands have made their first call.
std::set<std::string> roots_named_in(const Statuses& statuses, const std::string& launch) {
  std::map<int, std::set<std::string>> by_distance;
  for (const auto& answer : statuses) {
    for (const JobStatus& job : answer.reply.status.jobs) {
      if (job.processes.empty() || job.size == 0 || job.pairwise) continue;
      const int distance = job.name == launch ? 0 : job.name.starts_with(launch + '+') ? 2 : 1;
      by_distance[distance].insert(job.root);
    }
  }
  return by_distance.empty() ? std::set<std::string>() : by_distance.begin()->second;
}

// As this host reaches the daemon that others call `root`, if it answers.
std::optional<HostPort> reach(const std::string& socket, const std::string& root,
                              const Statuses& statuses) {
  HostPort named = HostPort::parse(root);
  for (const auto& answer : statuses) {
    if (answer.error || answer.host.empty()) continue;
    HostPort place = HostPort::parse(answer.host);
    if (answer.reply.status.name == named.host || place == named) return place;
  }
  if (statuses_at(socket, {named}).at(0).error) return std::nullopt;
  return named;
}

}  // namespace

Sighting ask_for_root(const std::string& socket, const std::string& launch,
                      const std::vector<HostPort>& places) {
  Statuses statuses = places.empty() ? Statuses() : statuses_at(socket, places);
  statuses.push_back(statuses_at(socket, {}).at(0));
  const std::set<std::string> roots = roots_named_in(statuses, launch);
  if (places.empty() && !roots.empty()) return {.root = HostPort{"localhost"}};
  for (const std::string& root : roots) {
    if (auto place = reach(socket, root, statuses)) return {.root = std::move(place)};
  }
  if (!roots.empty()) {
    return {.problem = fmt::format("its root, {}, does not answer", printable(*roots.begin()))};
  }
  const auto silent = std::ranges::find_if(statuses, [](auto& each) { return bool(each.error); });
  if (silent == statuses.end()) return {.problem = "none of its ranks is on this host"};
  // The advice after the first sentence is for the admin of a service.
  const std::string& why = silent->error->message;
  return {.problem = fmt::format("no host that answers has any of its ranks ({})",
                                 why.substr(0, why.find(". ")))};
}

}  // namespace rdzv::cli
