// Passes the ranks' standard output and error on in whole lines.
//
// It is a process of its own, so a reader that stalls holds up the ranks, as it would without us,
// and not the supervisor. It ends when nobody holds its pipes any more: with status 1 if some
// output could not be written, for another cause than that the reader had gone.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <vector>

#include "common/fd.hpp"

namespace rdzv::cli {

struct OutputRelay {
  pid_t process = 0;
  std::vector<std::array<Fd, 2>> pipes;  // for each rank, what to make its output and its error
};

// The process inherits every descriptor, so start it before any whose closing matters. Throws
// Error.
OutputRelay start_output_relay(uint32_t ranks);

}  // namespace rdzv::cli
