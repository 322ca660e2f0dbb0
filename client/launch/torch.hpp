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

// The master as the other hosts spell it, if `master` only says "this host". `root` is the job's.
std::optional<std::string> spell_master_for_others(const std::string& master,
                                                   const std::string& root);

}  // namespace rdzv
