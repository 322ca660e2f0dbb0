#include "tests/bench/drivers/launcher.hpp"

#include <cstdlib>

#include "tests/bench/drivers/process.hpp"

namespace rdzv::bench {
namespace {

void set(const char* name, const std::string& value) {
  require_call(setenv(name, value.c_str(), 1) == 0, "setenv");
}

void set(const char* name, uint32_t value) { set(name, std::to_string(value)); }

}  // namespace

void act_as_slurm(const Seat& seat, const std::string& host_list, uint32_t job_id, uint32_t step) {
  const uint32_t each = seat.ranks / seat.hosts;
  set("SLURM_JOB_ID", job_id);
  set("SLURM_STEP_ID", step);
  set("SLURM_STEP_NODELIST", host_list);
  set("SLURM_STEP_NUM_TASKS", seat.ranks);
  set("SLURM_STEP_TASKS_PER_NODE", std::to_string(each) + "(x" + std::to_string(seat.hosts) + ")");
  set("SLURM_PROCID", seat.rank);
  set("SLURM_NODEID", seat.rank / each);
  set("SLURM_LOCALID", seat.rank % each);
}

void act_as_mpirun(const Seat& seat) {
  const uint32_t each = seat.ranks / seat.hosts;
  set("OMPI_COMM_WORLD_SIZE", seat.ranks);
  set("OMPI_COMM_WORLD_RANK", seat.rank);
  set("OMPI_COMM_WORLD_LOCAL_SIZE", each);
  set("OMPI_COMM_WORLD_LOCAL_RANK", seat.rank % each);
}

}  // namespace rdzv::bench
