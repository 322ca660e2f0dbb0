#include "client/launch/pods.hpp"

#include <fmt/core.h>

#include <array>

namespace rdzv {
namespace {

// The names of a system's variables. Null if it has none for that.
struct PodSystem {
  const char* title;
  const char* rank;
  const char* size;
  const char* root;  // its first line
  const char* prefix;
  std::array<const char*, 2> name;  // the second part may be absent
  // Where the rank and the size start again in each group of pods: which group, and how many.
  const char* group;
  const char* groups;
};

// A system comes before those that it is built on. A JobSet has only labels, which the manifest in
// docs/programs/kubernetes.md turns into these variables.
constexpr std::array kPodSystems{
    PodSystem{"Kubeflow",
              "PET_NODE_RANK",
              "PET_NNODES",
              "PET_MASTER_ADDR",
              "kubeflow",
              {"PET_MASTER_ADDR", "PET_MASTER_PORT"}},
    PodSystem{"SkyPilot",
              "SKYPILOT_NODE_RANK",
              "SKYPILOT_NUM_NODES",
              "SKYPILOT_NODE_IPS",
              "sky",
              {"SKYPILOT_TASK_ID"}},
    PodSystem{"LeaderWorkerSet",
              "LWS_WORKER_INDEX",
              "LWS_GROUP_SIZE",
              "LWS_LEADER_ADDRESS",
              "lws",
              {"LWS_LEADER_ADDRESS"}},
    PodSystem{"JobSet",
              "JOB_COMPLETION_INDEX",
              "JOB_COMPLETIONS",
              "JOBSET_COORDINATOR",
              "jobset",
              {"JOBSET_UID", "JOBSET_RESTART_ATTEMPT"},
              "JOB_GLOBAL_INDEX",
              "JOBSET_GLOBAL_REPLICAS"},
    PodSystem{"Kubernetes", "JOB_COMPLETION_INDEX"},
};

void number_all_groups(Launch& launch, const Given& group, const Given& groups) {
  const auto index = group.number();
  const auto count = groups.number();
  const auto rank = launch.rank.number();
  const auto each = launch.size.number();
  if (index && count && rank && each && *rank < *each) {
    launch.rank = {std::to_string(uint64_t{*index} * *each + *rank),
                   group.source + ", " + launch.rank.source};
    launch.size = {std::to_string(uint64_t{*count} * *each),
                   groups.source + ", " + launch.size.source};
    return;
  }
  launch.doubt = fmt::format(
      "{} starts again in each Job of a {}, so {} must be the number of pods in each, {} this "
      "Job's "
      "index, and {} the number of Jobs",
      launch.rank.source, launch.launcher, launch.size.source, group.source, groups.source);
  launch.rank = launch.size = {};
}

}  // namespace

std::optional<Launch> detect_pods(const Environment& environment) {
  const auto read = [&](const char* name) {
    return name != nullptr ? variable(environment, name) : Given{};
  };
  for (const PodSystem& system : kPodSystems) {
    if (!read(system.rank)) continue;
    if (system.group != nullptr && !read(system.group) && !read(system.name[0])) continue;
    Launch launch{.kind = Launcher::kPods,
                  .launcher = system.title,
                  .rank = read(system.rank),
                  .size = read(system.size),
                  .root = read(system.root),
                  .setter = "the container's env, with"};
    if (system.group != nullptr) number_all_groups(launch, read(system.group), read(system.groups));
    const std::string hosts(trim(launch.root.value));
    launch.root.value = fits_one_host(launch) ? "" : hosts.substr(0, hosts.find_first_of("\r\n"));
    if (read(system.name[0])) launch.job.value = system.prefix;
    for (const char* part : system.name) {
      if (launch.job && read(part)) append(launch.job, "-", read(part));
    }
    return launch;
  }
  return std::nullopt;
}

bool counts_pods_and_processes(const Launch& script, const Environment& environment) {
  return !script.local_rank && agree(script.rank, variable(environment, "PET_NODE_RANK")) &&
         disagree(script.size, variable(environment, "PET_NNODES"));
}

}  // namespace rdzv
