#include "client/launch/surroundings.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "client/launch/ancestry.hpp"

namespace rdzv {
namespace {

struct BatchSystem {
  const char* submission;  // which no script would set, but which may differ between a job's hosts
  const char* clue;        // besides those of kBatchJobs
};

// clang-format off
constexpr auto kBatchSystems = std::to_array<BatchSystem>({
    {"SLURM_JOB_ID", "SLURM_CLUSTER_NAME"},
    {"PBS_JOBID"},
    {"LSB_JOBID"},
    {"OAR_JOB_ID"},
    {"COBALT_JOBID"},
    {"SGE_JOB_SPOOL_DIR", "SGE_TASK_ID"},                // Grid Engine
    {"PJM_JOBID", "PJM_BULKNUM"},                        // Fujitsu's TCS
    {"FLUX_JOB_ID"},
    {"FLUX_ENCLOSING_ID", "FLUX_ENCLOSING_ID"},          // a Flux batch script has no FLUX_JOB_ID
    {"LOADL_STEP_ID", "LOADL_STEP_ID"},                  // LoadLeveler
    {"_CONDOR_SCRATCH_DIR", "_CONDOR_REMOTE_SPOOL_DIR"},
    {nullptr, "AZ_BATCH_TASK_ID"},                       // a cloud's job inherits no variables
    {nullptr, "AZUREML_RUN_ID"},
    {nullptr, "TRAINING_JOB_NAME"}});                    // SageMaker
// clang-format on

constexpr std::array kBatchJobs{"*JOBID",   "*JOB_ID",      "*JOB_UID",    "*JOBINDEX",
                                "*ARRAYID", "*ARRAY_INDEX", "*JOB_ATTEMPT"};
// These number a launch inside a job, or a component of one.
constexpr std::array kNoBatchJobs{"SLURM_*", "FLUX_JOB_ID", "PMI_*"};

constexpr std::array kRanks{"*_RANK",   "*_RANKID",     "*_RANK_ID",     "*_PROCID",
                            "*_PROCNO", "*_PROCESS_ID", "*_WORKER_ID",   "*_TRAINER_ID",
                            "*_APP_PE", "*_NODE_INDEX", "*_WORKER_INDEX"};
constexpr std::array kSizes{"*_WORLD_SIZE", "*LOCAL_SIZE", "*RANK_SIZE",     "*NRANKS",
                            "*NUM_RANKS",   "*_NPROCS",    "*NUM_PROCESSES", "*TRAINERS_NUM",
                            "*NNODES",      "*NUM_NODES",  "LWS_GROUP_SIZE"};
// The size of an allocation is not that of a launch in it.
constexpr std::array kAllocations{"SLURM_*", "PBS_*"};
// The rank of a LoRA is that of a matrix.
constexpr std::array kNoSigns{"RDMA_RENDEZVOUS_*", "*LORA*"};
constexpr std::array kPartsOfLaunches{"*LOCAL*", "*NODE*", "*GROUP*", "*CROSS*"};

bool matches(const std::string& name, const auto& patterns) {
  return std::ranges::any_of(patterns,
                             [&](const char* each) { return fnmatch(each, name.c_str(), 0) == 0; });
}

// FOO_RANK, for FOO_SIZE or FOO_WORLD_SIZE.
Given rank_beside(const Environment& environment, const std::string& name) {
  for (const std::string_view ending : {"_WORLD_SIZE", "_SIZE"}) {
    if (!name.ends_with(ending)) continue;
    const std::string twin = name.substr(0, name.size() - ending.size()) + "_RANK";
    if (Given rank = environment[twin.c_str()]) return rank;
  }
  return {};
}

}  // namespace

Clues batch_clues(const Environment& environment) {
  Clues clues;
  for (const BatchSystem& system : kBatchSystems) {
    if (const Given clue = environment[system.clue]) clues[clue.source] = clue.value;
  }
  for (const std::string& name : environment.names()) {
    if (!matches(name, kBatchJobs) || matches(name, kNoBatchJobs)) continue;
    // AWS Batch puts the number of the node after a '#'.
    const std::string value = environment[name.c_str()].value;
    clues[name] = name.starts_with("AWS_") ? value.substr(0, value.find('#')) : value;
  }
  // Each component of a heterogeneous job has an id of its own, and a requeued job keeps its id.
  clues["SLURM_JOB_ID"] =
      first_given({environment["SLURM_JOB_ID_HET_GROUP_0"], environment["SLURM_JOB_ID"]}).value;
  if (environment["SLURM_CLUSTER_NAME"]) {
    clues["SLURM_RESTART_COUNT"] = first_given({environment["SLURM_RESTART_COUNT"], {"0"}}).value;
  }
  // Only in HTCondor's parallel universe has a job more than one of these folders.
  if (!environment["_CONDOR_NPROCS"])
    clues["_CONDOR_SCRATCH_DIR"] = environment["_CONDOR_SCRATCH_DIR"].value;
  return clues;
}

std::vector<const char*> submissions(const Environment& environment) {
  std::vector<const char*> names;
  for (const BatchSystem& system : kBatchSystems) {
    if (environment[system.submission]) names.push_back(system.submission);
  }
  return names;
}

std::string pod_namespace(const Environment& environment) {
  if (const Given told = environment["POD_NAMESPACE"]) return told.value;
  if (!environment["KUBERNETES_SERVICE_HOST"]) return "";
  const std::string mounted =
      file_or_empty("/var/run/secrets/kubernetes.io/serviceaccount/namespace");
  if (!mounted.empty()) return std::string(trim(mounted));
  // A pod searches the domain NAMESPACE.svc.CLUSTER first.
  const std::string resolver = file_or_empty("/etc/resolv.conf");
  const size_t end = resolver.find(".svc.");
  const size_t start = resolver.find_last_of(" \t", end) + 1;
  return end == std::string::npos ? "" : resolver.substr(start, end - start);
}

std::vector<std::string> signs_of_others(const Environment& environment) {
  std::vector<std::string> signs;
  for (const std::string& name : environment.names()) {
    if (matches(name, kNoSigns)) continue;
    const bool is_size = matches(name, kSizes) || rank_beside(environment, name);
    if (is_size ? matches(name, kAllocations) : !matches('_' + name, kRanks)) continue;
    const uint32_t value = environment[name.c_str()].number().value_or(0);
    if (value > (is_size ? 1U : 0U)) signs.push_back(name + "=" + std::to_string(value));
  }
  return signs;
}

std::vector<Launch> unknown_launches(const Environment& environment) {
  std::vector<Launch> launches;
  for (const std::string& name : environment.names()) {
    const Given rank = rank_beside(environment, name);
    if (!rank.number() || matches(name, kNoSigns) || matches(name, kPartsOfLaunches)) continue;
    launches.push_back({Launcher::kNone, "an unknown launcher", rank, environment[name.c_str()]});
  }
  return launches;
}

}  // namespace rdzv
