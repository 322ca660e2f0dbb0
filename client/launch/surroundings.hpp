// What the variables show besides a launcher's. Most go by how names end, so that they also hold
// for systems that we have never heard of.
#pragma once

#include "client/launch/launcher.hpp"

namespace rdzv {

// Which job of each batch system this is, with its array element and attempt.
Clues batch_clues(const Environment& environment);

// The variables that are set, of those that change whenever a job is submitted.
std::vector<const char*> submissions(const Environment& environment);

// Of this process's pod. Empty outside Kubernetes.
std::string pod_namespace(const Environment& environment);

// The variables that speak of other processes than this one, each as "LOCAL_RANK=1".
std::vector<std::string> signs_of_others(const Environment& environment);

// One for each pair such as FOO_RANK and FOO_SIZE, of whichever launcher.
std::vector<Launch> unknown_launches(const Environment& environment);

}  // namespace rdzv
