// The variables of torch.distributed: RANK, WORLD_SIZE, MASTER_ADDR and so on. torchrun sets them,
// and so do DeepSpeed, Kubeflow and many scripts. Lightning sets all but RANK.
#pragma once

#include <optional>
#include <string>

#include "client/launch/launcher.hpp"

namespace rdzv {

// WORLD_SIZE is enough, so the launch may have no rank.
std::optional<Launch> detect_torch(const Environment& environment);

// Whether the variables give this process a place, as WORLD_SIZE alone does not.
bool gives_a_place(const Launch& script);

// Works out what a script left unsaid, where that is certain. `around` is the launch that the
// script is a process of, or null.
void complete_script(Launch& script, const Launch* around);

// The clues that tell which master it is, for a job whose root is that host, or else the master.
Clues master_clues(const Launch& launch, const std::string& root);

}  // namespace rdzv
