// The hosts that a user lists for a job, and the placement that follows from them.
#pragma once

#include <string>
#include <vector>

#include "client/launch/environment.hpp"
#include "proto/host_file.hpp"
#include "proto/job.hpp"

namespace rdzv {

// From a host list or else a host file; empty if neither is given. Both at once are an error.
// Throws Error.
std::vector<HostSlots> read_hosts(const Given& list, const Given& file,
                                  std::vector<std::string>* warnings = nullptr);

// One host that could be dialled, such as a root. Throws Error.
HostPort read_host(const Given& given);

// Each host once. Ranks fill the slots in order, which is certain only if they fill them exactly
// or there is one host.
Placement place_in_order(const std::vector<HostSlots>& entries, uint32_t size);

// Whether a process of that rank on this machine contradicts the placement.
bool belongs_elsewhere(const Placement& placement, Rank rank);

// Whether every host takes it for itself, as with "localhost".
bool names_itself(const std::string& host);

// In lower case, and without its domain.
std::string short_name(std::string_view host);

}  // namespace rdzv
