// The hosts that a user or Slurm lists for a job, and the placement that follows from them.
#pragma once

#include "client/launch/launcher.hpp"
#include "proto/host_file.hpp"
#include "proto/host_list.hpp"

namespace rdzv {

// `parse` of the value, with its ParseError as an Error that names the source.
auto parse_given(const Given& given, auto parse, rdzv_code code = RDZV_INVALID_ARGUMENT) try {
  return parse(given.value);
} catch (const TooManyHosts& error) {
  throw Error(RDZV_TOO_LARGE, given.source + ": " + error.what());
} catch (const ParseError& error) {
  throw Error(code, given.source + ": " + error.what());
}

// From a host list or else a host file; empty if neither is given. Both at once are an error.
// Throws Error.
std::vector<HostSlots> read_hosts(const Given& list, const Given& file,
                                  std::vector<std::string>* warnings = nullptr);

// One host that could be dialled, such as a root. Throws Error.
HostPort read_host(const Given& given);

// Each host once. Ranks fill the slots in order, which is certain only if they fill them exactly
// or there is one host.
Placement place_in_order(const std::vector<HostSlots>& entries, uint32_t size);

// Adds the root and the placement of a step of srun.
void add_slurm_hosts(Launch& step, const Environment& environment);

// Whether every host takes it for itself, as with "localhost".
bool names_itself(const std::string& host);

// In lower case, and without its domain.
std::string short_name(std::string_view host);

}  // namespace rdzv
