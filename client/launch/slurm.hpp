#pragma once

#include <optional>

#include "client/launch/ancestry.hpp"
#include "client/launch/launcher.hpp"

namespace rdzv {

// The step of srun that this process is in, without its hosts. An allocation is not one.
std::optional<Launch> detect_slurm(const Environment& environment);

// Adds the step's root and placement.
void add_slurm_hosts(Launch& step, const Environment& environment);

// The name of the whole job, which all its steps share. Empty outside one.
Given slurm_job_name(const Environment& environment);

// The process that Slurm started: a task of the step, or the batch script.
std::optional<Process> slurm_task(const Environment& environment, const ProcessTable& processes);

// A script that was submitted from inside a step inherits all that step's variables. Only the
// title of the slurmstepd above it shows that they are stale.
bool in_batch_script(const Environment& environment, const ProcessTable& processes);

}  // namespace rdzv
