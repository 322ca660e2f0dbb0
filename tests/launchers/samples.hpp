// The variables that launchers give to one of their ranks.
#pragma once

#include <string>

namespace rdzv::test {

// Slurm 22.05, "srun -N3 -n7".
inline const std::string kSlurm =
    " SLURM_CLUSTER_NAME=box SLURM_GTIDS=4,5 SLURM_JOB_ID=12 SLURM_JOB_NODELIST=n[0-9]"
    " SLURM_LAUNCH_NODE_IPADDR=10.88.0.254 SLURM_NODEID=1 SLURM_NTASKS=7 SLURM_PROCID=4"
    " SLURM_STEP_ID=3 SLURM_STEP_NODELIST=n[1-3] SLURM_STEP_NUM_TASKS=7"
    " SLURM_STEP_TASKS_PER_NODE=4,2,1";
// Open MPI 4.1.4, "mpirun -n 2".
inline const std::string kOpenMpi =
    " OMPI_COMM_WORLD_LOCAL_SIZE=2 OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2"
    " OMPI_MCA_orte_precondition_transports=d29d1e829bd2c827-35bc78877f6d37b8"
    " OMPI_MCA_orte_launch=1 PMIX_NAMESPACE=1516634113 PMIX_RANK=1";
// Open MPI 5.0.11, "mpirun -n 2", with or without "--map-by node".
inline const std::string kOpenMpi5 =
    " OMPI_COMM_WORLD_LOCAL_SIZE=2 OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2"
    " OMPI_MCA_num_procs=2 OMPI_VERSION=5.0.11 PMIX_NAMESPACE=prterun-vm-430@1 PMIX_RANK=1"
    " PRTE_LAUNCHED=1";
// MPICH 4.0.2, "mpiexec -hosts a:2,b:1 -n 3".
inline const std::string kMpich =
    " HYDI_CONTROL_FD=9 MPIR_CVAR_CH3_INTERFACE_HOSTNAME=b MPI_LOCALNRANKS=1 MPI_LOCALRANKID=0"
    " PMI_FD=6 PMI_RANK=2 PMI_SIZE=3";
// PyTorch 2.13, "torchrun --nproc-per-node 2".
inline const std::string kTorchOneHost =
    " GROUP_RANK=0 GROUP_WORLD_SIZE=1 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 MASTER_ADDR=localhost"
    " MASTER_PORT=42399 RANK=1 TORCHELASTIC_ERROR_FILE=/tmp/torchelastic_en21v8vm/"
    "f7e705fe-9d7b-4b53-a750-e32bf23cf33c_paug9pdf/attempt_0/1/error.json"
    " TORCHELASTIC_RESTART_COUNT=0 TORCHELASTIC_RUN_ID=f7e705fe-9d7b-4b53-a750-e32bf23cf33c"
    " WORLD_SIZE=2";
// PyTorch 2.13, "torchrun --nnodes 2 --node-rank 1 --master-addr node1".
inline const std::string kTorch =
    " GROUP_RANK=1 GROUP_WORLD_SIZE=2 LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 MASTER_ADDR=node1"
    " MASTER_PORT=29500 RANK=1"
    " TORCHELASTIC_ERROR_FILE=/tmp/torchelastic_rkim7_b5/none_5m64nacb/attempt_0/0/error.json"
    " TORCHELASTIC_RESTART_COUNT=0 TORCHELASTIC_RUN_ID=none WORLD_SIZE=2";
// Intel MPI 2021.17, "mpiexec -n 2".
inline const std::string kIntel =
    " HYDRA_BSTRAP_LAUNCHER=fork I_MPI_HYDRA_UUID=4b000000-9159-c41f-7763-06007f8ad07e"
    " MPI_LOCALNRANKS=2 MPI_LOCALRANKID=1 PMI_FD=11 PMI_RANK=1 PMI_SIZE=2";
// Not from a real run: these follow what programs that run under PALS read.
inline const std::string kPals =
    " PALS_APID=5a2ecfa0-c99b-47f4-ae07-636da6dcc07e PALS_LOCAL_RANKID=1 PALS_LOCAL_SIZE=4"
    " PALS_NODEID=1 PALS_RANKID=5 PMI_RANK=5 PMI_SIZE=8";
// Not from a real run: these follow Lightning's launcher of subprocesses.
inline const std::string kLightning =
    " LOCAL_RANK=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=40001 NODE_RANK=0 WORLD_SIZE=4";
// Not from a real run: these follow Flux's manual.
inline const std::string kFlux =
    " FLUX_JOB_ID=ƒDCB6RV FLUX_JOB_NNODES=2 FLUX_JOB_SIZE=8 FLUX_TASK_RANK=5 PMI_RANK=5 PMI_SIZE=8";

inline const std::string kNamed = " RDMA_RENDEZVOUS_JOB=j";

}  // namespace rdzv::test
