// Slurm's host lists, such as "gpu[01-04,07],login". docs/reference/files.md gives the grammar.
#pragma once

#include <string_view>
#include <vector>

#include "common/address.hpp"
#include "common/parse_error.hpp"
#include "proto/job.hpp"

namespace rdzv {

struct TooManyHosts : ParseError {
  explicit TooManyHosts(size_t limit);
};

// The hosts in Slurm's order, repeats included. A host may end in ":PORT". Throws ParseError, or
// TooManyHosts before expanding anything.
std::vector<HostPort> expand_host_list(std::string_view list, size_t limit = kDefaultMaxRanks);

// Slurm's tasks for each node: "2(x3),1" is 2, 2, 2, 1. Throws as expand_host_list does.
std::vector<uint32_t> expand_task_counts(std::string_view list, size_t limit = kDefaultMaxRanks);

}  // namespace rdzv
