// The variables that `run` and `exec` set describe one launch, but whatever its ranks submit to a
// batch system inherits them. So they are marked, and there they count as unset.
#pragma once

#include "client/launch/environment.hpp"

namespace rdzv {

// Its words are NAME=DIGEST, for each variable that we set and for the batch job that we were in.
constexpr const char* kOwnVariable = "RDMA_RENDEZVOUS_OWN";

// The mark for a child with that environment, of which `names` are ours.
std::string mark_own_variables(const Environment& child, const std::vector<std::string>& names);

// Whether we set it, and nobody has changed it since.
bool is_own_variable(const Environment& environment, const char* name);

// Those that we set in another batch job than this one.
std::vector<const char*> stale_variables(const Environment& environment);
Environment without_stale_variables(Environment environment);

}  // namespace rdzv
