#include "tests/bench/drivers/launcher.hpp"

#include <unistd.h>

#include <cstdlib>

#include "tests/bench/drivers/process.hpp"

namespace rdzv::bench {
namespace {

using Names = std::initializer_list<const char*>;

void set(Names names, const std::string& value) {
  for (const char* name : names) require_call(setenv(name, value.c_str(), 1) == 0, "setenv");
}

void set(Names names, uint32_t value) { set(names, std::to_string(value)); }

}  // namespace

void act_as_slurm(const Seat& seat, const std::string& host_list, uint32_t job_id, uint32_t step) {
  const uint32_t each = seat.ranks / seat.hosts;
  const uint32_t node = seat.rank / each;
  const std::string counts = std::to_string(each) + "(x" + std::to_string(seat.hosts) + ")";
  std::string neighbours = std::to_string(node * each);
  for (uint32_t i = 1; i < each; i++)
    neighbours.append(",").append(std::to_string(node * each + i));
  set({"SLURM_JOB_ID", "SLURM_JOBID"}, job_id);
  set({"SLURM_STEP_ID", "SLURM_STEPID"}, step);
  set({"SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NODELIST"}, host_list);
  set({"SLURM_STEP_NUM_NODES", "SLURM_JOB_NUM_NODES", "SLURM_NNODES"}, seat.hosts);
  set({"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "SLURM_NPROCS"}, seat.ranks);
  set({"SLURM_STEP_TASKS_PER_NODE", "SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"}, counts);
  set({"SLURM_PROCID"}, seat.rank);
  set({"SLURM_NODEID"}, node);
  set({"SLURM_LOCALID"}, seat.rank % each);
  set({"SLURM_GTIDS"}, neighbours);
  set({"SLURM_TASK_PID"}, getpid());
  set({"SLURM_CPUS_ON_NODE"}, each);
  set({"SLURM_CLUSTER_NAME", "SLURM_JOB_NAME", "SLURM_JOB_PARTITION", "SLURM_SUBMIT_HOST"},
      "bench");
  set({"SLURM_LAUNCH_NODE_IPADDR", "SLURM_SRUN_COMM_HOST"}, "127.0.0.1");
  set({"SLURM_SRUN_COMM_PORT", "SLURM_STEP_LAUNCHER_PORT"}, 40123);
  set({"SLURM_JOB_UID", "SLURM_JOB_GID", "SLURM_PRIO_PROCESS"}, 0U);
  set({"SLURMD_NODENAME", "SLURM_TOPOLOGY_ADDR"}, "h" + std::to_string(node));
}

}  // namespace rdzv::bench
