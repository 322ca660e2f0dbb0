// How `status --hosts` shows a cluster as text.
#pragma once

#include "client/cli/fleet.hpp"

namespace rdzv::cli {

// A table of the hosts, one of the jobs with a row for each host, and one of the stores. `name`
// is the one that was asked for, if any.
void print_fleet(const std::vector<HostAnswer<local::StatusReply>>& answers,
                 const std::string& name);

}  // namespace rdzv::cli
