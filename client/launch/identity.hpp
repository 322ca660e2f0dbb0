// Weighs the variables of every launcher, and decides which launch this process is a rank of.
// docs/reference/launcher-variables.md states the rule.
#pragma once

#include "client/launch/ancestry.hpp"

namespace rdzv {

// What the user has said, by options or variables.
struct Told {
  Given rank, size, job, root, hosts, hostfile, network, step;
};

// The innermost launch, or one of the kind kNone. What is not certain is left empty, with the
// reason in `doubt`, so that it is refused only if the user does not give it.
Launch identify_launch(const Environment& environment, const ProcessTable& processes,
                       const Told& told);

// Whether `job` is the launch's name, or one that `exec` or `run` has made of it with a '+'.
bool is_named_for(const Given& job, const Launch& launch);

}  // namespace rdzv
