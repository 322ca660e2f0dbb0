#pragma once

#include <optional>

#include "client/launch/ancestry.hpp"
#include "client/launch/launcher.hpp"

namespace rdzv {

// False if the variables are an allocation's, and no step's of srun.
bool name_slurm_step(Launch& step, const Environment& environment);

// Adds the step's root and placement.
void add_slurm_hosts(Launch& step, const Environment& environment);

// The process that Slurm started: a task of the step, or the batch script.
std::optional<Process> slurm_task(const Environment& environment, const ProcessTable& processes);

// A script that was submitted from inside a step inherits all that step's variables. Only the
// title of the slurmstepd above it shows that they are stale.
bool in_batch_script(const Environment& environment, const ProcessTable& processes);

}  // namespace rdzv
