#include "tests/launchers/site.hpp"

#include <fmt/core.h>

#include <array>

#include "client/launch/launcher.hpp"

namespace rdzv::test {
namespace {

using std::to_string;

constexpr const char* kProxyHost = "HYDRA_BSTRAP_LOCALHOST";

void set(Variables& variables, const Variables& settings) {
  for (const auto& [name, value] : settings) variables[name] = value;
}

std::string value_or(const Variables& variables, const char* name, const std::string& otherwise) {
  return variables.contains(name) ? variables.at(name) : otherwise;
}

struct Seat {
  std::string rank, size, local_rank, local_size, node;
};

// The first three keep a service on every host. The others use ssh, but not for their own host.
const char* helper_of(Starter starter) {
  switch (starter) {
    case Starter::kSrun: return "slurmstepd: [1.0]";
    case Starter::kFlux: return "/usr/libexec/flux/flux-shell";
    case Starter::kPals: return "palsd";
    case Starter::kOpenMpi: return "orted";
    case Starter::kHorovod: return "horovodrun";
    case Starter::kRun: return "rdma-rendezvous";
    default: return "/opt/mpi/bin/hydra_pmi_proxy";
  }
}

Variables settings_of(Starter starter, const Seat& seat, const std::string& id, uint32_t hosts,
                      const Variables& inherited) {
  const Variables pmi{{"PMI_RANK", seat.rank}, {"PMI_SIZE", seat.size}};
  Variables own;
  switch (starter) {
    case Starter::kSrun:
      own = {{"SLURM_JOB_ID", value_or(inherited, "SLURM_JOB_ID", id)},
             {"SLURM_STEP_ID", inherited.contains("SLURM_JOB_ID") ? id : "0"},
             {"SLURM_PROCID", seat.rank},
             {"SLURM_STEP_NUM_TASKS", seat.size},
             {"SLURM_LOCALID", seat.local_rank},
             {"SLURM_NODEID", seat.node},
             {"SLURM_STEP_NODELIST", fmt::format("n[0-{}]", hosts - 1)}};
      return own;
    case Starter::kOpenMpi:
      return {{"OMPI_COMM_WORLD_RANK", seat.rank},
              {"OMPI_COMM_WORLD_SIZE", seat.size},
              {"OMPI_COMM_WORLD_LOCAL_RANK", seat.local_rank},
              {"OMPI_COMM_WORLD_LOCAL_SIZE", seat.local_size},
              {"PMIX_NAMESPACE", "7"},
              {"OMPI_MCA_orte_precondition_transports", id}};
    case Starter::kHorovod:
      return {{"HOROVOD_RANK", seat.rank},
              {"HOROVOD_SIZE", seat.size},
              {"HOROVOD_LOCAL_RANK", seat.local_rank},
              {"HOROVOD_LOCAL_SIZE", seat.local_size},
              {"HOROVOD_GLOO_RENDEZVOUS_ADDR", "n0"},
              {"HOROVOD_GLOO_RENDEZVOUS_PORT", id}};
    case Starter::kRun:
      return {{"RDMA_RENDEZVOUS_SOCKET", "/tmp/" + id},
              {"RDMA_RENDEZVOUS_JOB", "run"},
              {"RDMA_RENDEZVOUS_RANK", seat.rank},
              {"RDMA_RENDEZVOUS_SIZE", seat.size},
              {"RDMA_RENDEZVOUS_ROOT", "localhost"}};
    case Starter::kFlux:
      own = {{"FLUX_TASK_RANK", seat.rank},
             {"FLUX_JOB_SIZE", seat.size},
             {"FLUX_JOB_NNODES", to_string(hosts)},
             {"FLUX_JOB_ID_PATH", "/f" + id}};
      break;
    case Starter::kPals:
      own = {{"PALS_APID", "a-" + id},
             {"PALS_RANKID", seat.rank},
             {"PALS_LOCAL_RANKID", seat.local_rank},
             {"PALS_LOCAL_SIZE", seat.local_size}};
      break;
    default:
      own = {{"MPI_LOCALRANKID", seat.local_rank}, {"MPI_LOCALNRANKS", seat.local_size}};
      if (starter == Starter::kMpich) own["HYDI_CONTROL_FD"] = "9";
      if (starter == Starter::kIntel) {
        own["I_MPI_HYDRA_UUID"] = value_or(inherited, "I_MPI_HYDRA_UUID", id);
      }
  }
  set(own, pmi);
  return own;
}

}  // namespace

const char* name_of(Starter starter) {
  constexpr std::array kNames{"srun",          "flux",
                              "pals",          "mpich",
                              "intel",         "openmpi",
                              "horovod",       "run",
                              "torchrun",      "workers",
                              "lightning",     "joint-torchrun",
                              "joint-workers", "joint-lightning",
                              "copy",          "unknown",
                              "spawn",         "spawn-with-no-master"};
  return kNames.at(static_cast<size_t>(starter));
}

pid_t Site::log_in(const Variables& variables) { return add({0, "bash", "n0", variables}); }

std::vector<Group> Site::start(Starter starter, const Group& group, uint32_t size, uint32_t hosts) {
  std::vector<Group> launches;
  if (starter == Starter::kCopy) {
    Group& same = launches.emplace_back();
    for (const pid_t pid : group) {
      same.push_back(fork(pid, "app",
                          {{"RANK", to_string(same.size())},
                           {"WORLD_SIZE", to_string(group.size())},
                           {"MASTER_ADDR", at(group[0]).host},
                           {"MASTER_PORT", "29500"}}));
    }
  } else if (starter >= Starter::kUnknown) {
    for (const pid_t pid : group) {
      const std::string port = to_string(29500 + launches.size());
      Group& workers = launches.emplace_back();
      while (workers.size() < size) {
        const std::string prefix = starter == Starter::kUnknown ? "NOVEL_" : "argument ";
        Variables settings{{prefix + "RANK", to_string(workers.size())},
                           {prefix + "SIZE", to_string(size)}};
        if (starter == Starter::kSpawn)
          set(settings, {{"MASTER_ADDR", "localhost"}, {"MASTER_PORT", port}});
        workers.push_back(fork(pid, "python", settings));
      }
    }
  } else if (starter >= Starter::kJointTorchrun) {
    launches.push_back(start_workers(starter, group, size, "29500"));
  } else {
    for (const pid_t pid : group) {
      // Scripts that one launch starts side by side need a port each, as torch itself would.
      const std::string port = to_string(29500 + launches.size());
      launches.push_back(starter >= Starter::kTorchrun ? start_workers(starter, {pid}, size, port)
                                                       : launch(starter, pid, size, hosts));
    }
  }
  return launches;
}

Environment environment_of(const Variables& variables) {
  Environment environment = [&variables](const char* name) {
    const auto found = variables.find(name);
    return found == variables.end() ? nullptr : found->second.c_str();
  };
  environment.names = [&variables] {
    std::vector<std::string> names;
    for (const auto& [name, value] : variables) names.push_back(name);  // NOLINT(*-inefficient-*)
    return names;
  };
  return environment;
}

Environment Site::environment_of(pid_t pid) const {
  return test::environment_of(at(pid).variables);
}

ProcessTable Site::table_for(pid_t self) const {
  return [this, self](pid_t pid) -> std::optional<Process> {
    if (pid == kThisProcess) pid = self;
    if (pid <= 0 || at(pid).host != at(self).host) return std::nullopt;
    return Process{at(pid).parent, at(pid).command, environment_of(pid)};
  };
}

pid_t Site::add(ModelProcess process) {
  processes_.push_back(std::move(process));
  return static_cast<pid_t>(processes_.size());
}

pid_t Site::fork(pid_t parent, const std::string& command, const Variables& settings) {
  ModelProcess child{parent, command, at(parent).host, at(parent).variables};
  set(child.variables, settings);
  return add(std::move(child));
}

Group Site::launch(Starter starter, pid_t from, uint32_t size, uint32_t hosts) {
  hosts = starter == Starter::kRun ? 1 : std::min(hosts, size);
  const bool has_service = starter <= Starter::kPals;
  const std::string id = unique();
  const Variables inherited = at(from).variables;
  Group ranks;
  for (uint32_t node = 0; node < hosts; node++) {
    const bool here = !has_service && node == 0;
    // A launcher does not use ssh for its own host, so the others have other names.
    const std::string host = has_service ? "n" + to_string(node) : at(from).host + "m";
    const pid_t helper = here ? fork(from, helper_of(starter)) : add({0, helper_of(starter), host});
    Variables& helpers = processes_.at(helper - 1).variables;
    helpers["PATH"] = "/bin";
    if (starter == Starter::kIntel) helpers[kProxyHost] = at(helper).host;
    const uint32_t count = size / hosts + (node < size % hosts ? 1 : 0);
    for (uint32_t local = 0; local < count; local++) {
      const Seat seat{to_string(ranks.size()), to_string(size), to_string(local), to_string(count),
                      to_string(node)};
      // Only Open MPI leaves the other variables behind.
      Variables variables = starter == Starter::kOpenMpi ? Variables() : inherited;
      set(variables, settings_of(starter, seat, id, hosts, inherited));
      if (starter == Starter::kIntel) variables.emplace(kProxyHost, at(helper).host);
      if (starter == Starter::kSrun) variables["SLURM_TASK_PID"] = to_string(processes_.size() + 1);
      if (starter == Starter::kRun) {
        variables[kRunVariable] = run_variable({local, size, local, size}, environment_of(from));
      }
      ranks.push_back(fork(helper, "app", variables));
    }
  }
  return ranks;
}

Group Site::start_workers(Starter starter, const Group& nodes, uint32_t each,
                          const std::string& port) {
  const bool torchrun = starter == Starter::kTorchrun || starter == Starter::kJointTorchrun;
  const bool lightning = starter == Starter::kLightning || starter == Starter::kJointLightning;
  const bool tells_local_size = torchrun || (!lightning && random_() % 2 == 0);
  Group ranks;
  for (size_t node = 0; node < nodes.size(); node++) {
    const pid_t agent = fork(nodes[node], "python");
    const std::string folder = unique();
    for (uint32_t local = 0; local < each; local++) {
      Variables settings{{"WORLD_SIZE", to_string(each * nodes.size())},
                         {"LOCAL_RANK", to_string(local)},
                         {"MASTER_ADDR", at(nodes[0]).host},
                         {"MASTER_PORT", port}};
      if (lightning) settings["NODE_RANK"] = to_string(node);
      if (!lightning) settings["RANK"] = to_string(ranks.size());
      if (tells_local_size) settings["LOCAL_WORLD_SIZE"] = to_string(each);
      if (torchrun) {
        set(settings,
            {{"TORCHELASTIC_RUN_ID", "none"},
             {"GROUP_WORLD_SIZE", to_string(nodes.size())},
             {"TORCHELASTIC_ERROR_FILE", fmt::format("/{}/attempt_0/{}", folder, local)}});
      }
      ranks.push_back(fork(agent, "python", settings));
    }
  }
  return ranks;
}

}  // namespace rdzv::test
