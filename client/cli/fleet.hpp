// Makes a request of several hosts' daemons, through the local one, as `status`, `peers` and
// `cancel` do.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/job_options.hpp"
#include "proto/local.hpp"

namespace rdzv::cli {

struct FleetOptions : DaemonOptions {
  bool names_hosts() const { return !hosts.empty() || !hostfile.empty(); }
  // For the host of an answer.
  FleetOptions only(const std::string& host) const { return {{*this}, host, "", timeout}; }

  std::string hosts;
  std::string hostfile;
  std::chrono::milliseconds timeout = 5s;
};

// --hosts, --hostfile and --timeout, and then --socket and --json.
void declare_fleet_options(Parser& parser, FleetOptions& options);

template <class Reply>
struct HostAnswer {
  std::string host;  // as the user named it, or empty for the local daemon
  std::optional<Error> error;
  Reply reply;  // unless there is an error
};

// These ask the hosts that the options name, each once, or else the local daemon. They throw Error
// for what goes wrong on this host.
std::vector<HostAnswer<local::StatusReply>> ask(const FleetOptions& options,
                                                const local::GetStatus& request);
std::vector<HostAnswer<local::Cancelled>> ask(const FleetOptions& options,
                                              const local::Cancel& request);
std::vector<HostAnswer<local::Cancelled>> ask(const FleetOptions& options,
                                              const local::EvictRanks& request);
std::vector<HostAnswer<local::PeersFound>> ask(const FleetOptions& options,
                                               const local::FindPeers& request);
std::vector<HostAnswer<local::PeersPage>> ask(const FleetOptions& options,
                                              const local::ReadPeers& request);

// {"host", "error", "message"}
std::string unanswered_json(const std::string& host, const Error& error);

}  // namespace rdzv::cli
