// The result of a round whose payloads have all come to the root. The root lays it out once, in the
// form that ranks read, and hosts only pass it on.
#pragma once

#include "daemon/core/job/root/seats.hpp"

namespace rdzv {

// About the size of the open round's Result.
uint64_t small_result_size(const Seats& seats, bool with_roster);

// Every rank must have arrived, and with its payload if it has one.
mesh::Result small_result(const Seats& seats, Uid uid, bool with_roster);

}  // namespace rdzv
