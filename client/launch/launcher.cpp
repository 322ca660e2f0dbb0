#include "client/launch/launcher.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "client/launch/digest.hpp"
#include "client/launch/surroundings.hpp"

namespace rdzv {
namespace {

using enum Launcher;

Given digest_of(const Given& given) { return {given ? digest(given.value) : "", given.source}; }

bool fits_one_host(const Launch& launch) {
  return launch.size.number() == 1U || agree(launch.local_size, launch.size);
}

// Its own mark has the rank and the size, since a script may have changed those variables.
bool amend_run(Launch& launch, const Environment& environment) {
  const std::string mark = environment[kRunVariable].value;
  const auto seat = split(std::string_view(mark).substr(0, mark.find(' ')), ':');
  if (mark.empty() || seat.empty()) return false;
  const auto read = [](std::string_view both, Given& rank, Given& size) {
    rank.value = both.substr(0, both.find('/'));
    size.value = both.substr(both.find('/') + 1);
  };
  read(seat.front(), launch.rank, launch.size);
  read(seat.back(), launch.local_rank, launch.local_size);
  launch.job = {"run", "RDMA_RENDEZVOUS_JOB"};
  return has_variables_of_run(environment) || agree(environment["RDMA_RENDEZVOUS_JOB"], launch.job);
}

// torchrun sets the variables of torch.distributed, and so do DeepSpeed, Kubeflow and many scripts.
// Lightning sets all but RANK.
bool amend_torch(Launch& launch, const Environment& environment) {
  const Given run = launch.rank ? environment["TORCHELASTIC_RUN_ID"] : Given{};
  if (run) {
    launch.kind = kTorchrun;
    launch.launcher = "torchrun";
    launch.agents = environment["GROUP_WORLD_SIZE"];
  } else if (!launch.size) {
    return false;
  }
  if (!launch.rank) launch.launcher = launch.local_rank ? "Lightning" : "a script";
  if (!launch.local_size) launch.local_size = environment["LOCAL_SIZE"];
  launch.master = launch.root;
  // The run id is often "none", and the port 29500. Two launches cannot hold one port on one host,
  // but nothing says that it is held. With no master, the port is unique nowhere.
  const Given port = environment["MASTER_PORT"];
  const bool named = run && run.value != "none";
  if (!named && !(port && (run || launch.master))) return true;
  launch.job.value = "torch";
  if (named) launch.job.append("-", run);
  launch.job.append("-", port);
  // Containers on one host can each hold the same port, but an agent's folder is random.
  Given folder = environment["TORCHELASTIC_ERROR_FILE"];
  folder.value.resize(folder.has("/attempt_") ? folder.value.rfind("/attempt_") : 0);
  if (fits_one_host(launch)) launch.job.append("-", digest_of(folder));
  return true;
}

bool drop_masters_port(Launch& launch, const Environment& /*environment*/) {
  launch.root.value = launch.root.value.substr(0, launch.root.value.rfind(':'));
  return true;
}

bool amend_open_mpi(Launch& launch, const Environment& environment) {
  // Only Open MPI 4, whose runtime is ORTE, shows its ranks options such as --map-by.
  launch.remaps = !environment["OMPI_MCA_orte_launch"];
  for (const char* option :
       {"OMPI_MCA_rmaps_base_mapping_policy", "OMPI_MCA_rmaps_base_ranking_policy",
        "OMPI_MCA_rmaps_base_bynode", "OMPI_MCA_orte_rankfile"}) {
    if (environment[option]) launch.remaps = true;
  }
  // Open MPI 4's namespace has only 16 bits that vary. This key is random for each launch.
  const Given key = environment["OMPI_MCA_orte_precondition_transports"];
  if (launch.job) launch.job.append("-", digest_of(key));
  return true;
}

// Slurm and Flux imitate PALS for Cray's MPI, with their own job's number where PALS has a UUID.
bool is_under_pals(const Environment& environment) {
  const Given id = environment["PALS_APID"];
  const bool numeric = id.value.find_first_not_of("0123456789.") == std::string::npos;
  return id && !(numeric && (environment["SLURM_PROCID"] || environment["FLUX_TASK_RANK"]));
}

// PALS has no variable of its own for the size, but sets PMI's unless it was told to use PMIx.
bool pals_set_pmi(const Environment& environment) {
  for (const char* hydras :
       {"HYDI_CONTROL_FD", "MPIR_CVAR_CH3_INTERFACE_HOSTNAME", "I_MPI_HYDRA_UUID"}) {
    if (environment[hydras]) return false;
  }
  return is_under_pals(environment) &&
         !disagree(environment["PALS_RANKID"], environment["PMI_RANK"]);
}

bool amend_pals(Launch& launch, const Environment& environment) {
  if (!pals_set_pmi(environment)) return is_under_pals(environment);
  if (!launch.rank) launch.rank = environment["PMI_RANK"];
  launch.size = environment["PMI_SIZE"];
  return true;
}

// MPICH's Hydra names its launches only inside the PMI protocol, whose one connection is the MPI
// library's. Intel's adds a variable.
bool amend_hydra(Launch& launch, const Environment& environment) {
  if (launch.job) launch.launcher = "Intel MPI";
  if (!launch.rank) {
    launch.rank = environment["PMI_ID"];
    return static_cast<bool>(environment["PMI_PORT"]);
  }
  // Slurm, Flux and `exec --pmi` repeat their own rank and size in these variables.
  const auto repeats = [&](const char* rank, const char* size) {
    return agree(environment[rank], launch.rank) &&
           (!launch.size || agree(environment[size], launch.size));
  };
  const bool repeated =
      environment[kPmiVariable].value == launch.rank.value + "/" + launch.size.value ||
      repeats("SLURM_PROCID", "SLURM_STEP_NUM_TASKS") || repeats("FLUX_TASK_RANK", "FLUX_JOB_SIZE");
  return !pals_set_pmi(environment) && (launch.local_size || !repeated);
}

bool amend_flux(Launch& launch, const Environment& environment) {
  launch.on_one_host = environment["FLUX_JOB_NNODES"].value == "1";
  // An id is unique only within its instance, and every batch job is an instance.
  Given id = first_given({environment["FLUX_JOB_ID_PATH"], environment["FLUX_JOB_ID"]});
  if (!id) return true;
  // Flux writes "f" for this letter where the locale is not UTF-8.
  constexpr std::string_view kHookedF = "\xc6\x92";
  for (size_t at = 0; (at = id.value.find(kHookedF, at)) != std::string::npos;) {
    id.value.replace(at, kHookedF.size(), "f");
  }
  launch.job = {"flux-" + id.value.substr(id.value.starts_with('/') ? 1 : 0), id.source};
  // Every top-level instance numbers its jobs alike. The broker's socket tells them apart, but
  // each host of a job has another one. A host has only one system instance.
  const Given broker = environment["FLUX_URI"];
  const bool is_users = broker && !broker.value.ends_with("/run/flux/local");
  if (broker) launch.partial_evidence["Flux instance"] = is_users ? "a user's" : "the system's";
  if (is_users && launch.on_one_host && !launch.job.has("/"))
    launch.job.append("-", digest_of(broker));
  return true;
}

bool amend_slurm(Launch& step, const Environment& environment) {
  // Ids from here up, or below zero, stand for the batch script, salloc's shell and the like.
  constexpr uint32_t kFirstSpecialStep = 0xfffffff0;
  const Given id = environment["SLURM_STEP_ID"];
  if (!step.size || id.value.starts_with('-') || id.number() >= kFirstSpecialStep) return false;
  if (!id) step.job = {};
  if (!step.job) return true;
  step.job.append(".", id);
  // A requeued job keeps its id, and clusters that share a root number their jobs alike.
  const Given restarts = environment["SLURM_RESTART_COUNT"];
  if (restarts.value != "0") step.job.append("-r", restarts);
  step.job.append("@", environment["SLURM_CLUSTER_NAME"]);
  return true;
}

// A JobSet has only labels, which the manifest in docs/programs/kubernetes.md turns into variables.
bool amend_jobset(Launch& launch, const Environment& environment) {
  const Given group = environment["JOB_GLOBAL_INDEX"];
  const uint64_t groups = environment["JOBSET_GLOBAL_REPLICAS"].number().value_or(0);
  const uint64_t each = launch.size.number().value_or(0);
  const uint64_t rank = launch.rank.number().value_or(UINT32_MAX);
  if (group.number() && groups > 0 && rank < each) {
    launch.rank = {std::to_string(group.number().value_or(0) * each + rank),
                   "JOB_GLOBAL_INDEX, JOB_COMPLETION_INDEX"};
    launch.size = {std::to_string(groups * each), "JOBSET_GLOBAL_REPLICAS, JOB_COMPLETIONS"};
  } else if (launch.rank) {
    launch.doubt =
        "JOB_COMPLETION_INDEX starts again in each Job of a JobSet, so JOB_COMPLETIONS must be the "
        "number of pods in each, JOB_GLOBAL_INDEX this Job's index, and JOBSET_GLOBAL_REPLICAS the "
        "number of Jobs";
    launch.rank = launch.size = {};
  }
  return group || launch.job;
}

// The names of a launcher's variables. Any may be absent.
struct Row {
  Launcher kind;
  const char* title;
  std::array<const char*, 5> seat;  // the rank, the size, the same on this host, and its number
  std::array<const char*, 3> name;  // a prefix, and then the variables that follow it
  const char* root;                 // its first line
  // What a table cannot say. False if these variables are not that launcher's after all.
  bool (*amend)(Launch&, const Environment&);
  Setter setter;
  const char* starter;
};

constexpr Setter kManifest{"the container's env, with"};

// In the order of Launcher. Of one kind only the first that shows counts, so a system comes before
// those that it is built on.
// clang-format off
constexpr auto kRows = std::to_array<Row>({
  {kRun, "rdma-rendezvous run", {"RDMA_RENDEZVOUS_RANK", "RDMA_RENDEZVOUS_SIZE"}, {}, {}, amend_run},
  {kFramework, "Horovod",
   {"HOROVOD_RANK", "HOROVOD_SIZE", "HOROVOD_LOCAL_RANK", "HOROVOD_LOCAL_SIZE"},
   {"horovod", "HOROVOD_GLOO_RENDEZVOUS_ADDR", "HOROVOD_GLOO_RENDEZVOUS_PORT"},
   "HOROVOD_GLOO_RENDEZVOUS_ADDR"},
  {kFramework, "PaddlePaddle",
   {"PADDLE_GLOBAL_RANK", "PADDLE_GLOBAL_SIZE", "PADDLE_LOCAL_RANK", "PADDLE_LOCAL_SIZE"},
   {"paddle", "PADDLE_MASTER"}, "PADDLE_MASTER", drop_masters_port},
  {kOpenMpi, "Open MPI", {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
   "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
   {"ompi", "PMIX_NAMESPACE"}, {}, amend_open_mpi, {"mpirun", "-x "}},
  {kHydra, "MPICH", {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
   {"impi", "I_MPI_HYDRA_UUID"}, {}, amend_hydra, {"mpiexec", "-genv "}, "hydra_pmi_proxy"},
  {kPals, "Cray PALS", {"PALS_RANKID", {}, "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE", "PALS_NODEID"},
   {"pals", "PALS_APID"}, {}, amend_pals, {"mpiexec", "--env "}, "palsd"},
  {kScript, "torch.distributed", {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "NODE_RANK"},
   {}, "MASTER_ADDR", amend_torch},
  {kFlux, "Flux", {"FLUX_TASK_RANK", "FLUX_JOB_SIZE", "FLUX_TASK_LOCAL_ID"},
   {}, {}, amend_flux, {"flux run", "--env="}, "flux-shell"},
  {kSlurm, "Slurm", {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", {}, "SLURM_NODEID"},
   {"slurm", "SLURM_JOB_ID"}, {}, amend_slurm},
  {kPods, "Kubeflow", {"PET_NODE_RANK", "PET_NNODES"},
   {"kubeflow", "PET_MASTER_ADDR", "PET_MASTER_PORT"}, "PET_MASTER_ADDR", {}, kManifest},
  {kPods, "SkyPilot", {"SKYPILOT_NODE_RANK", "SKYPILOT_NUM_NODES"},
   {"sky", "SKYPILOT_TASK_ID"}, "SKYPILOT_NODE_IPS", {}, kManifest},
  {kPods, "LeaderWorkerSet", {"LWS_WORKER_INDEX", "LWS_GROUP_SIZE"},
   {"lws", "LWS_LEADER_ADDRESS"}, "LWS_LEADER_ADDRESS", {}, kManifest},
  {kPods, "JobSet", {"JOB_COMPLETION_INDEX", "JOB_COMPLETIONS"},
   {"jobset", "JOBSET_UID", "JOBSET_RESTART_ATTEMPT"}, "JOBSET_COORDINATOR", amend_jobset, kManifest},
  {kPods, "Kubernetes", {"JOB_COMPLETION_INDEX"}, {}, {}, {}, kManifest}});
// clang-format on

std::optional<Launch> detect(const Row& row, const Environment& environment) {
  const auto& [rank, size, local_rank, local_size, node] = row.seat;
  Launch launch{row.kind,
                row.title,
                environment[rank],
                environment[size],
                environment[local_rank],
                environment[local_size],
                environment[node],
                environment[row.root],
                row.setter,
                row.starter};
  const std::string_view hosts = trim(launch.root.value);
  launch.root.value = std::string(hosts.substr(0, hosts.find_first_of("\r\n")));
  if (const Given id = environment[row.name[1]]) {
    launch.job = {fmt::format("{}-{}", row.name[0], id.value), id.source};
    launch.job.append("-", environment[row.name[2]]);
  }
  if (row.amend != nullptr && !row.amend(launch, environment)) return std::nullopt;
  if (!launch.rank && launch.doubt.empty() && launch.kind != kScript) return std::nullopt;
  launch.on_one_host |= fits_one_host(launch);
  if (launch.on_one_host) launch.root = {};
  return launch;
}

}  // namespace

std::vector<Launch> find_launches(const Environment& environment) {
  std::vector<Launch> launches;
  for (const Row& row : kRows) {
    if (!launches.empty() && launches.back().kind == row.kind) continue;
    if (auto launch = detect(row, environment)) launches.push_back(std::move(*launch));
  }
  std::ranges::sort(launches, {}, &Launch::kind);
  return launches;
}

// A `run` of one release gives these to the library of another, so what goes in never changes.
std::string fingerprint(const Launch& launch) {
  return digest(fmt::format("{} {} {} {} {} {}", launch.size.source, launch.size.value,
                            launch.rank.value, launch.local_rank.value, launch.node.value,
                            launch.job.value));
}

std::string run_variable(const RunSeat& seat, const Environment& around) {
  std::string value = fmt::format("{}/{}", seat.rank, seat.size);
  if (seat.local_size != seat.size)
    value += fmt::format(":{}/{}", seat.local_rank, seat.local_size);
  for (const Launch& launch : find_launches(around)) value += " " + fingerprint(launch);
  for (const std::string& sign : signs_of_others(around)) value += " " + digest(sign);
  return value;
}

bool has_variables_of_run(const Environment& environment) {
  const Given rank = environment["RDMA_RENDEZVOUS_RANK"];
  const Given size = environment["RDMA_RENDEZVOUS_SIZE"];
  const std::string mark = environment[kRunVariable].value;
  return rank && size && mark.substr(0, mark.find_first_of(" :")) == rank.value + "/" + size.value;
}

bool is_named_afresh(const Launch& launch) {
  return std::ranges::count(std::array{kRun, kOpenMpi, kHydra, kPals, kFlux, kSlurm}, launch.kind);
}

}  // namespace rdzv
