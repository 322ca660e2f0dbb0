// A round whose payloads have all come to the root. The root lays the result out once, in the form
// that ranks read, and hosts only pass it on.
#pragma once

#include "daemon/core/group/tally.hpp"
#include "daemon/core/group/view.hpp"

namespace rdzv {

// About the size of the Result for these calls.
uint64_t gathered_size(const View& view, mesh::Round round, const Tally& tally);
// The tally must have every rank's payload.
mesh::Result gathered_result(const View& view, mesh::Round round, const Tally& tally);

}  // namespace rdzv
