// What each launcher's variables say about this process. identity.hpp weighs them against each
// other, and docs/reference/launcher-variables.md has the rules.
#pragma once

#include "client/launch/environment.hpp"
#include "common/duration.hpp"
#include "proto/evidence.hpp"
#include "proto/job.hpp"

namespace rdzv {

// From the innermost out, as people usually nest them.
enum class Launcher {
  kRun,
  kTorchrun,
  kFramework,  // any other that starts workers of its own
  kOpenMpi,
  kHydra,
  kPals,
  kScript,  // torch.distributed's variables without torchrun, which any script may set or copy
  kFlux,
  kSlurm,
  kPods,  // one process on each pod or cloud host, which may start any other launcher
  kNone,
};

// For messages: how to give variables to every rank, and what goes before each NAME=VALUE.
struct Setter {
  const char* command = "export";
  const char* option = "";
};

// When torchrun's agent started on this host, and when it started this rank. See LaunchAge.
struct Starts {
  Duration agent{}, worker{};  // since the boot; 0 if that is not known
};

// Values are kept as text, so that a damaged variable only matters if nothing overrides it.
struct Launch {
  Launcher kind = Launcher::kNone;
  std::string launcher;  // such as "Slurm"
  Given rank, size;
  Given local_rank, local_size;  // among the ranks on this host
  Given node;                    // this host's number in the launch
  Given root;                    // only if the job may span hosts
  Setter setter;
  const char* starter = nullptr;  // the parent of its processes, if we need to find it
  Given job;
  std::string id;  // tells it from other launches, where it has no name
  Starts starts;
  Given agents;  // torchrun: how many copies of it make up the launch
  Given master;  // torch's, at which alone `job` is unique
  bool on_one_host = false;
  bool remaps = false;  // it may have placed ranks otherwise than in a host file's order
  Placement placement;
  Clues evidence;          // that all its ranks have
  Clues partial_evidence;  // that only some may have
  std::string doubt;  // why the rank, the size or the name is empty although the variables give one
};

// Whether the launcher makes up a new name each time, where others go by a master or a manifest.
bool is_named_afresh(const Launch& launch);

// Every launch that shows in the variables, in the order of Launcher. It reads nothing else.
std::vector<Launch> find_launches(const Environment& environment);

// A short text that is the same for two launches only if they give a process the same place.
std::string fingerprint(const Launch& launch);

// `run` sets this variable to "RANK/SIZE", with ":LOCAL_RANK/LOCAL_SIZE" if it spans hosts, and
// then the fingerprint of each launch around it and a digest of each sign of other processes. It
// tells run's variables from those of a user, which win over every launcher's.
constexpr const char* kRunVariable = "RDMA_RENDEZVOUS_RUN";
struct RunSeat {
  uint32_t rank, size, local_rank, local_size;
};
std::string run_variable(const RunSeat& seat, const Environment& around);
bool has_variables_of_run(const Environment& environment);

// `exec --pmi` sets this to "RANK/SIZE" if PMI's variables are only there because of it.
constexpr const char* kPmiVariable = "RDMA_RENDEZVOUS_PMI";

}  // namespace rdzv
