#include "client/launch/launcher.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "client/launch/digest.hpp"
#include "client/launch/pods.hpp"
#include "client/launch/slurm.hpp"
#include "client/launch/torch.hpp"

namespace rdzv {
namespace {

using Detected = std::optional<Launch>;

Given digest_of(const Given& given) { return {digest(given.value), given.source}; }

Detected detect_run(const Environment& environment) {
  if (!has_variables_of_run(environment)) return std::nullopt;
  const Given rank = variable(environment, "RDMA_RENDEZVOUS_RANK");
  const Given size = variable(environment, "RDMA_RENDEZVOUS_SIZE");
  const std::string mark = variable(environment, kRunVariable).value;
  const std::string seat = mark.substr(0, mark.find(' '));
  const std::string here = seat.substr(seat.find(':') + 1);
  const size_t slash = here.find('/');
  return Launch{.kind = Launcher::kRun,
                .launcher = "rdma-rendezvous run",
                .rank = rank,
                .size = size,
                .job = {"run", "RDMA_RENDEZVOUS_JOB"},
                .local_rank = {here.substr(0, slash), kRunVariable},
                .local_size = {here.substr(slash + 1), kRunVariable}};
}

Detected detect_open_mpi(const Environment& environment) {
  Launch launch{.kind = Launcher::kOpenMpi,
                .launcher = "Open MPI",
                .rank = variable(environment, "OMPI_COMM_WORLD_RANK"),
                .size = variable(environment, "OMPI_COMM_WORLD_SIZE"),
                .local_rank = variable(environment, "OMPI_COMM_WORLD_LOCAL_RANK"),
                .local_size = variable(environment, "OMPI_COMM_WORLD_LOCAL_SIZE"),
                .merges_hosts = true,
                .setter = "mpirun",
                .setter_option = "-x "};
  if (!launch.rank) return std::nullopt;
  // Only Open MPI 4, whose runtime is ORTE, shows its ranks options such as --map-by.
  launch.remaps = !variable(environment, "OMPI_MCA_orte_launch");
  for (const char* option :
       {"OMPI_MCA_rmaps_base_mapping_policy", "OMPI_MCA_rmaps_base_ranking_policy",
        "OMPI_MCA_rmaps_base_bynode", "OMPI_MCA_orte_rankfile"}) {
    if (variable(environment, option)) launch.remaps = true;
  }
  if (const Given space = variable(environment, "PMIX_NAMESPACE")) {
    launch.job = {"ompi-" + space.value, space.source};
    // Open MPI 4's namespace has only 16 bits that vary. This key is random for each launch.
    if (const Given key = variable(environment, "OMPI_MCA_orte_precondition_transports")) {
      append(launch.job, "-", digest_of(key));
    }
  }
  return launch;
}

// Slurm and Flux imitate PALS for Cray's MPI, with their own job's number where PALS has a UUID.
Given pals_id(const Environment& environment) {
  const Given id = variable(environment, "PALS_APID");
  const bool numeric = id.value.find_first_not_of("0123456789.") == std::string::npos;
  const bool imitated =
      numeric && (variable(environment, "SLURM_PROCID") || variable(environment, "FLUX_TASK_RANK"));
  return imitated ? Given{} : id;
}

// PALS has no variable of its own for the size, but sets PMI's unless it was told to use PMIx.
bool pals_set_pmi(const Environment& environment) {
  return pals_id(environment) && !variable(environment, "HYDI_CONTROL_FD") &&
         !variable(environment, "I_MPI_HYDRA_UUID") &&
         !disagree(variable(environment, "PALS_RANKID"), variable(environment, "PMI_RANK"));
}

Detected detect_pals(const Environment& environment) {
  const Given id = pals_id(environment);
  if (!id) return std::nullopt;
  Launch launch{.kind = Launcher::kPals,
                .launcher = "Cray PALS",
                .rank = variable(environment, "PALS_RANKID"),
                .job = {"pals-" + id.value, id.source},
                .local_rank = variable(environment, "PALS_LOCAL_RANKID"),
                .local_size = variable(environment, "PALS_LOCAL_SIZE"),
                .node = variable(environment, "PALS_NODEID"),
                .setter = "mpiexec",
                .setter_option = "--env "};
  if (pals_set_pmi(environment)) {
    if (!launch.rank) launch.rank = variable(environment, "PMI_RANK");
    launch.size = variable(environment, "PMI_SIZE");
  }
  return launch.rank ? Detected(launch) : std::nullopt;
}

// MPICH's Hydra names its launches only inside the PMI protocol, whose one connection is the MPI
// library's. Intel's adds a variable.
Detected detect_hydra(const Environment& environment) {
  Launch launch{.kind = Launcher::kHydra,
                .launcher = "MPICH",
                .rank = variable(environment, "PMI_RANK"),
                .size = variable(environment, "PMI_SIZE"),
                .local_rank = variable(environment, "MPI_LOCALRANKID"),
                .local_size = variable(environment, "MPI_LOCALNRANKS"),
                .setter = "mpiexec",
                .setter_option = "-genv "};
  if (!launch.rank && variable(environment, "PMI_PORT")) {
    launch.rank = variable(environment, "PMI_ID");
  }
  if (!launch.rank || (launch.rank.source == "PMI_RANK" && pals_set_pmi(environment))) {
    return std::nullopt;
  }
  // Slurm, Flux and `exec --pmi` repeat their own rank and size in these variables.
  const auto repeats = [&](const char* rank, const char* size) {
    return agree(variable(environment, rank), launch.rank) &&
           (!launch.size || agree(variable(environment, size), launch.size));
  };
  const bool hydra = launch.local_size || launch.rank.source == "PMI_ID";
  const bool served =
      variable(environment, kPmiVariable).value == launch.rank.value + "/" + launch.size.value;
  if (!hydra && (served || repeats("SLURM_PROCID", "SLURM_STEP_NUM_TASKS") ||
                 repeats("FLUX_TASK_RANK", "FLUX_JOB_SIZE"))) {
    return std::nullopt;
  }
  if (const Given id = variable(environment, "I_MPI_HYDRA_UUID")) {
    launch.launcher = "Intel MPI";
    launch.job = {"impi-" + id.value, id.source};
  }
  return launch;
}

Detected detect_flux(const Environment& environment) {
  Launch launch{.kind = Launcher::kFlux,
                .launcher = "Flux",
                .rank = variable(environment, "FLUX_TASK_RANK"),
                .size = variable(environment, "FLUX_JOB_SIZE"),
                .local_rank = variable(environment, "FLUX_TASK_LOCAL_ID"),
                .on_one_host = variable(environment, "FLUX_JOB_NNODES").value == "1",
                .name_can_repeat = true,
                .setter = "flux run",
                .setter_option = "--env="};
  if (!launch.rank) return std::nullopt;
  // An id is unique only within its instance, and every batch job is an instance.
  Given id = variable(environment, "FLUX_JOB_ID_PATH");
  if (!id) id = variable(environment, "FLUX_JOB_ID");
  if (!id) return launch;
  // Flux writes "f" for this letter where the locale is not UTF-8.
  constexpr std::string_view kHookedF = "\xc6\x92";
  for (size_t at = 0; (at = id.value.find(kHookedF, at)) != std::string::npos;) {
    id.value.replace(at, kHookedF.size(), "f");
  }
  launch.job = {"flux-" + id.value.substr(id.value.starts_with('/') ? 1 : 0), id.source};
  // Every top-level instance numbers its jobs alike. The broker's socket tells them apart, but
  // each host of a job has another one. A host has only one system instance.
  const Given broker = variable(environment, "FLUX_URI");
  const bool top_level = launch.job.value.find('/') == std::string::npos;
  if (top_level && launch.on_one_host && broker && !broker.value.ends_with("/run/flux/local")) {
    append(launch.job, "-", digest_of(broker));
  }
  return launch;
}

}  // namespace

std::vector<Launch> find_launches(const Environment& environment) {
  std::vector<Launch> launches;
  for (const auto detect : {detect_run, detect_torch, detect_open_mpi, detect_hydra, detect_pals,
                            detect_flux, detect_slurm, detect_pods}) {
    Detected launch = detect(environment);
    if (!launch) continue;
    launch->on_one_host |= fits_one_host(*launch);
    launches.push_back(std::move(*launch));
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
  return value;
}

bool has_variables_of_run(const Environment& environment) {
  const Given rank = variable(environment, "RDMA_RENDEZVOUS_RANK");
  const Given size = variable(environment, "RDMA_RENDEZVOUS_SIZE");
  const std::string mark = variable(environment, kRunVariable).value;
  return rank && size && mark.substr(0, mark.find_first_of(" :")) == rank.value + "/" + size.value;
}

bool fits_one_host(const Launch& launch) {
  return launch.size.number() == 1U || agree(launch.local_size, launch.size);
}

}  // namespace rdzv
