#include "client/launch/surroundings.hpp"

#include <algorithm>
#include <array>

#include "client/launch/ancestry.hpp"

namespace rdzv {
namespace {

constexpr std::array kBatchJobs{
    // PBS, LSF, Grid Engine, OAR, Cobalt, Fujitsu's TCS, Ray, and the clouds' batch services
    "JOBID", "JOB_ID", "JOB_UID", "JOBINDEX", "ARRAYID", "ARRAY_INDEX", "JOB_ATTEMPT",
    "SGE_TASK_ID", "PJM_BULKNUM", "AZ_BATCH_TASK_ID",
    // Flux, LoadLeveler, HTCondor, SageMaker and Azure ML
    "FLUX_ENCLOSING_ID", "LOADL_STEP_ID", "_CONDOR_REMOTE_SPOOL_DIR", "TRAINING_JOB_NAME",
    "AZUREML_RUN_ID"};
// These number a launch inside a job, or a component of one.
constexpr std::array kNoBatchJobs{"SLURM_", "FLUX_JOB_ID", "PMI_"};

constexpr std::array kRanks{"_RANK",   "_RANKID",     "_RANK_ID",     "_PROCID",
                            "_PROCNO", "_PROCESS_ID", "_WORKER_ID",   "_TRAINER_ID",
                            "_APP_PE", "_NODE_INDEX", "_WORKER_INDEX"};
constexpr std::array kSizes{"_WORLD_SIZE", "LOCAL_SIZE", "RANK_SIZE",     "NRANKS",
                            "NUM_RANKS",   "_NPROCS",    "NUM_PROCESSES", "TRAINERS_NUM",
                            "NNODES",      "NUM_NODES",  "LWS_GROUP_SIZE"};
// The size of an allocation is not that of a launch in it.
constexpr std::array kAllocations{"SLURM_", "PBS_"};
constexpr std::array kNoLaunches{"LOCAL", "NODE", "GROUP", "CROSS", "LORA", "RDMA_RENDEZVOUS_"};

bool ends_in(const std::string& name, const auto& endings) {
  return std::ranges::any_of(endings, [&](const char* each) { return name.ends_with(each); });
}

bool starts_in(const std::string& name, const auto& starts) {
  return std::ranges::any_of(starts, [&](const char* each) { return name.starts_with(each); });
}

// FOO_RANK, for FOO_SIZE or FOO_WORLD_SIZE.
Given rank_beside(const Environment& environment, const std::string& name) {
  for (const std::string_view ending : {"_WORLD_SIZE", "_SIZE"}) {
    if (!name.ends_with(ending)) continue;
    const std::string twin = name.substr(0, name.size() - ending.size()) + "_RANK";
    if (Given rank = variable(environment, twin.c_str())) return rank;
  }
  return {};
}

}  // namespace

Clues batch_clues(const Environment& environment) {
  Clues clues;
  const auto read = [&](const char* name) { return variable(environment, name); };
  for (const std::string& name : environment.names()) {
    if (!ends_in(name, kBatchJobs) || starts_in(name, kNoBatchJobs)) continue;
    // AWS Batch puts the number of the node after a '#'.
    const std::string value = read(name.c_str()).value;
    clues[name] = name.starts_with("AWS_") ? value.substr(0, value.find('#')) : value;
  }
  // Each component of a heterogeneous job has an id of its own, and a requeued job keeps its id.
  clues["SLURM_JOB_ID"] =
      first_given({read("SLURM_JOB_ID_HET_GROUP_0"), read("SLURM_JOB_ID")}).value;
  if (const Given cluster = read("SLURM_CLUSTER_NAME")) {
    clues[cluster.source] = cluster.value;
    clues["SLURM_RESTART_COUNT"] = first_given({read("SLURM_RESTART_COUNT"), {"0"}}).value;
  }
  // Only in HTCondor's parallel universe has a job more than one of these folders.
  if (!read("_CONDOR_NPROCS")) clues["_CONDOR_SCRATCH_DIR"] = read("_CONDOR_SCRATCH_DIR").value;
  return clues;
}

std::string pod_namespace(const Environment& environment) {
  if (const Given told = variable(environment, "POD_NAMESPACE")) return told.value;
  if (!variable(environment, "KUBERNETES_SERVICE_HOST")) return "";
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
    // The rank of a LoRA is that of a matrix.
    if (name.starts_with("RDMA_RENDEZVOUS_") || name.find("LORA") != std::string::npos) continue;
    const bool is_size = ends_in(name, kSizes) || rank_beside(environment, name);
    if (is_size ? starts_in(name, kAllocations) : !ends_in('_' + name, kRanks)) continue;
    const uint32_t value = variable(environment, name.c_str()).number().value_or(0);
    if (value > (is_size ? 1U : 0U)) signs.push_back(name + "=" + std::to_string(value));
  }
  return signs;
}

std::vector<Launch> unknown_launches(const Environment& environment) {
  std::vector<Launch> launches;
  for (const std::string& name : environment.names()) {
    const Given rank = rank_beside(environment, name);
    const auto is_in_name = [&](const char* word) { return name.find(word) != std::string::npos; };
    if (!rank.number() || std::ranges::any_of(kNoLaunches, is_in_name)) continue;
    launches.push_back(
        {Launcher::kNone, "an unknown launcher", rank, variable(environment, name.c_str())});
  }
  return launches;
}

}  // namespace rdzv
