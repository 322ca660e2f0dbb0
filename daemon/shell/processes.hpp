// Whether the processes of ranks that are not connected still run.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "common/fd.hpp"

namespace rdzv {

// Tells this PID namespace from the others of the host. 0 if it cannot be read.
uint32_t pid_space();

// A pidfd, which is readable once the process has ended. Empty, with errno set, if the process is
// gone or Linux is older than 5.3.
Fd open_process(pid_t pid);
bool has_exited(const Fd& process);

// When it started, in the kernel's ticks since the boot, plus one. 0 if that cannot be read.
uint64_t process_start(uint32_t pid);
// The same for a process that would start now.
uint64_t next_process_start();

// Changes whenever the host starts. 0 if it cannot be read.
uint32_t boot_id();

// False if it cannot tell.
bool process_has_ended(uint32_t pid);

}  // namespace rdzv
