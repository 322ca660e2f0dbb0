// What each launcher's variables say about this process. identity.hpp weighs them against each
// other, and docs/reference/launcher-variables.md has the rules.
#pragma once

#include <string>
#include <vector>

#include "client/launch/environment.hpp"
#include "proto/job.hpp"

namespace rdzv {

// From the innermost out, as people usually nest them.
enum class Launcher {
  kRun,
  kTorchrun,
  kOpenMpi,
  kHydra,
  kPals,
  kScript,  // torch.distributed's variables without torchrun, which any script may set or copy
  kFlux,
  kSlurm,
  kPods,  // one process on each pod or cloud host, which may start any other launcher
  kNone,
};

// Values are kept as text, so that a damaged variable only matters if nothing overrides it.
struct Launch {
  Launcher kind = Launcher::kNone;
  std::string launcher;  // such as "Slurm"
  Given rank;
  Given size;
  Given job;
  Given root;        // only if the job may span hosts
  Given local_rank;  // among the ranks on this host
  Given local_size;  // how many ranks are on this host
  Given node;        // this host's number in the launch
  Given agents;      // torchrun: how many copies of it make up the launch
  bool on_one_host = false;
  Placement placement;

  // Another launch may have the same `job`, unless the name of the launch around it is added.
  bool name_can_repeat = false;
  // Set if `job` is unique only at `root`. With any other root, the name needs this as well.
  Given job_scope;
  // The launcher may have been told to place ranks otherwise than in a host file's order.
  bool remaps = false;
  // The launcher adds up the lines of a host that repeats in a host file.
  bool merges_hosts = false;
  // For messages: how to give variables to every rank, and what goes before each NAME=VALUE.
  std::string setter = "export";
  std::string setter_option;
  // Why the rank, the size or the name is empty although the variables give one.
  std::string doubt;
  // The part of `job` that names the launch around this one.
  std::string enclosed_by;
};

// Every launch that shows in the variables, in the order of Launcher. It reads nothing else.
std::vector<Launch> find_launches(const Environment& environment);

// A short text that is the same for two launches only if they give a process the same place.
std::string fingerprint(const Launch& launch);

// `run` sets this variable to "RANK/SIZE", with ":LOCAL_RANK/LOCAL_SIZE" if it spans hosts, and
// then the fingerprint of each launch around it. It tells run's variables from those of a user,
// which win over every launcher's.
constexpr const char* kRunVariable = "RDMA_RENDEZVOUS_RUN";
struct RunSeat {
  uint32_t rank, size, local_rank, local_size;
};
std::string run_variable(const RunSeat& seat, const Environment& around);
bool has_variables_of_run(const Environment& environment);

// `exec --pmi` sets this to "RANK/SIZE" if PMI's variables are only there because of it.
constexpr const char* kPmiVariable = "RDMA_RENDEZVOUS_PMI";

bool fits_one_host(const Launch& launch);

}  // namespace rdzv
