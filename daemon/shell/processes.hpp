// Whether the processes of ranks that are not connected still run.
#pragma once

#include <cstdint>

namespace rdzv {

// Tells this PID namespace from the others of the host. 0 if it cannot be read.
uint32_t pid_space();

// False if it cannot tell.
bool process_has_ended(uint32_t pid);

}  // namespace rdzv
