// Systems that start one process on each pod or cloud host: Kubernetes's, and SkyPilot.
#pragma once

#include <optional>

#include "client/launch/launcher.hpp"

namespace rdzv {

std::optional<Launch> detect_pods(const Environment& environment);

// Whether a script's variables are those of Kubeflow's PyTorchJob, whose RANK counts the pods but
// whose WORLD_SIZE counts the processes that they are expected to start.
bool counts_pods_and_processes(const Launch& script, const Environment& environment);

}  // namespace rdzv
