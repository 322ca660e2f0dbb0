#include <doctest/doctest.h>

#include "tests/launchers/planning.hpp"
#include "tests/launchers/samples.hpp"

using namespace rdzv::test;

TEST_CASE("a Slurm step is a job whose root is its first node") {
  CHECK(outcome(kSlurm) == "slurm-12.3@box 4/7 at n1");
  CHECK(outcome(kSlurm + " PMI_RANK=4 PMI_SIZE=7") == "slurm-12.3@box 4/7 at n1");
  CHECK(outcome(kSlurm + " SLURM_STEP_NODELIST=n2") == "slurm-12.3@box 4/7 at (local)");
}

TEST_CASE("a requeued Slurm job does not meet its earlier run") {
  CHECK(mesh(kSlurm + " SLURM_RESTART_COUNT=2").job == "slurm-12.3-r2@box");
  CHECK(mesh(kSlurm + " SLURM_RESTART_COUNT=0").job == mesh(kSlurm).job);
}

TEST_CASE("a batch script or salloc's shell is not a job of one rank") {
  for (const std::string& settings : {std::string("SLURM_JOB_ID=12 SLURM_PROCID=0 SLURM_NTASKS=1"),
                                      kSlurm + " SLURM_STEP_ID=4294967290"}) {
    CHECK(outcome(settings).find("not a step in it. Start the program with srun") !=
          std::string::npos);
  }
}

TEST_CASE("Slurm's placement follows its distribution") {
  CHECK(hosts_by_rank(kSlurm) == "n1 n1 n1 n1 n2 n2 n3");
  CHECK(hosts_by_rank(kSlurm + " SLURM_DISTRIBUTION=block:cyclic,nopack") == hosts_by_rank(kSlurm));
  CHECK(hosts_by_rank(kSlurm + " SLURM_DISTRIBUTION=cyclic SLURM_GTIDS=1,4") ==
        "n1 n2 n3 n1 n2 n1 n1");
  CHECK(hosts_by_rank(kSlurm + " SLURM_DISTRIBUTION=plane SLURM_DIST_PLANESIZE=2 SLURM_GTIDS=4"
                               " SLURM_NODEID=2") == "n1 n1 n2 n2 n3 n1 n1");
}

TEST_CASE("a Slurm placement that is in doubt gives hosts but names none for a rank") {
  for (const char* doubt : {" SLURM_DISTRIBUTION=arbitrary", " SLURM_GTIDS=1,4", " SLURM_NODEID=0",
                            " SLURM_HET_SIZE=2", " SLURM_DISTRIBUTION=plane",
                            " SLURM_STEP_TASKS_PER_NODE=4,2", " SLURM_STEP_TASKS_PER_NODE=x",
                            " SLURM_DISTRIBUTION=cyclic SLURM_GTIDS=1,4 SLURM_OVERCOMMIT=1"}) {
    CAPTURE(doubt);
    CHECK(hosts_by_rank(kSlurm + doubt).empty());
    CHECK(mesh(kSlurm + doubt).placement.hosts.size() == 3);
  }
  CHECK(hosts_by_rank(kSlurm + " RDMA_RENDEZVOUS_RANK=4").empty());
}

TEST_CASE("Open MPI uses the local daemon only on one host") {
  CHECK(outcome(kOpenMpi + kNamed) == "j 1/2 at (local)");
  CHECK(outcome(kOpenMpi + kNamed + " OMPI_COMM_WORLD_LOCAL_SIZE=1") == "j 1/2 at (default)");
}

TEST_CASE("two runs of mpirun with one namespace do not meet") {
  CHECK(mesh(kOpenMpi).job == "ompi-1516634113-30d164a1ebd75c80");
  CHECK(mesh(kOpenMpi + " OMPI_MCA_orte_precondition_transports=e77c").job != mesh(kOpenMpi).job);
  CHECK(outcome(kOpenMpi + " PMIX_NAMESPACE=").find("mpirun -x RDMA_RENDEZVOUS_JOB=NAME") !=
        std::string::npos);
}

TEST_CASE("an Open MPI 5 launch is named by mpirun's host and process") {
  CHECK(outcome(kOpenMpi5) == "ompi-prterun-vm-430@1 1/2 at (local)");
  CHECK(mesh(kOpenMpi5 + " PMIX_NAMESPACE=prterun-vm-439@1").job != mesh(kOpenMpi5).job);
}

TEST_CASE("MPICH has no name for a launch, and the error says how to give one") {
  CHECK(outcome(kMpich) ==
        "invalid_argument: MPICH (found by PMI_RANK) gives no unique job name; use: mpiexec "
        "-genv RDMA_RENDEZVOUS_JOB=NAME (the rdma-rendezvous command also takes --job NAME)");
  CHECK(outcome(kMpich + kNamed) == "j 2/3 at (default)");
  CHECK(outcome(kMpich + kNamed + " MPI_LOCALNRANKS=3") == "j 2/3 at (local)");
  CHECK(outcome("PMI_PORT=node1:43473 PMI_ID=0" + kNamed).find("no size") != std::string::npos);
}

TEST_CASE("torchrun's root is its master host, but not torch's port") {
  CHECK(outcome(kTorch) == "torch-29500 1/2 at node1");
  CHECK(outcome(kTorch + " TORCHELASTIC_RUN_ID=7 MASTER_ADDR=fd00::1") ==
        "torch-7-29500 1/2 at fd00::1");
  CHECK(outcome(kTorchOneHost).ends_with(" 1/2 at (local)"));
  CHECK(outcome("RANK=0 WORLD_SIZE=2 MASTER_ADDR=m MASTER_PORT=1") == "torch-1 0/2 at m");
}

TEST_CASE("the workers of one torchrun launch meet, whatever differs between them") {
  CHECK(mesh(kTorch + " TORCHELASTIC_RESTART_COUNT=1 MASTER_ADDR=localhost"
                      " TORCHELASTIC_ERROR_FILE=/tmp/other/attempt_1/0/error.json")
            .job == mesh(kTorch).job);
  const std::string one_host = kTorch + " LOCAL_WORLD_SIZE=2 TORCHELASTIC_ERROR_FILE=/x/attempt_0/";
  CHECK(mesh(one_host + "0/error.json").job == mesh(one_host + "1/error.json").job);
}

TEST_CASE("two torchrun launches with the id none do not meet") {
  CHECK(mesh(kTorch + " MASTER_PORT=29501").job != mesh(kTorch).job);
  const std::string shared_root = kTorch + " RDMA_RENDEZVOUS_ROOT=head";
  CHECK(what_parts(shared_root + " MASTER_ADDR=node7", shared_root) == "master");
  const std::string container = kTorch + " LOCAL_WORLD_SIZE=2";
  CHECK(mesh(container + " TORCHELASTIC_ERROR_FILE=/x/attempt_0/1/e").job != mesh(container).job);
  CHECK(outcome(kTorch + " MASTER_PORT=").find("no unique job name") != std::string::npos);
}

TEST_CASE("Horovod, PaddlePaddle and DeepSpeed start workers of their own") {
  CHECK(outcome(kSlurm +
                " HOROVOD_RANK=2 HOROVOD_SIZE=4 HOROVOD_LOCAL_SIZE=2"
                " HOROVOD_GLOO_RENDEZVOUS_ADDR=10.0.0.1 HOROVOD_GLOO_RENDEZVOUS_PORT=9999") ==
        "horovod-10.0.0.1-9999 2/4 at 10.0.0.1");
  CHECK(
      outcome(kSlurm + " PADDLE_GLOBAL_RANK=2 PADDLE_GLOBAL_SIZE=4 PADDLE_MASTER=10.0.0.1:6070") ==
      "paddle-10.0.0.1:6070 2/4 at 10.0.0.1");
  CHECK(outcome("RANK=1 WORLD_SIZE=2 LOCAL_SIZE=2 CROSS_RANK=0 CROSS_SIZE=1 MASTER_ADDR=127.0.0.1 "
                "MASTER_PORT=29500") == "torch-29500 1/2 at (local)");
}

TEST_CASE("a root that every host takes for itself is put right, or refused") {
  for (const std::string self : {"localhost", "127.0.0.1", "127.1", "::1", "0.0.0.0",
                                 "ip6-localhost", "localhost.localdomain"}) {
    const std::string root = " RDMA_RENDEZVOUS_ROOT=" + self;
    CHECK(outcome(kSlurm + root) == outcome(kSlurm));
    CHECK(mesh(kOpenMpi + root).root.host == self);
    const std::string named = kNamed + root;
    CHECK(says(outcome(kMpich + named), "which every host takes for itself"));
    CHECK(says(plan(kTorch + root).advice, "which every host takes for itself"));
  }
  CHECK(mesh(kSlurm + " RDMA_RENDEZVOUS_ROOT=localhost:7000").root.text() == "n1:7000");
}

TEST_CASE("a Flux job is named by its path among the instances, in any locale") {
  CHECK(outcome(kFlux) == "flux-fDCB6RV 5/8 at (default)");
  CHECK(outcome(kFlux + " FLUX_JOB_ID=fDCB6RV FLUX_JOB_NNODES=1") == "flux-fDCB6RV 5/8 at (local)");
  CHECK(mesh(kFlux + " FLUX_JOB_ID_PATH=/ƒD2e/ƒDCB6RV").job == "flux-fD2e/fDCB6RV");
}

TEST_CASE("a Kubernetes indexed job takes the rest from its manifest") {
  CHECK(outcome("JOB_COMPLETION_INDEX=2").find("RDMA_RENDEZVOUS_JOB=NAME RDMA_RENDEZVOUS_SIZE=N") !=
        std::string::npos);
  CHECK(outcome("JOB_COMPLETION_INDEX=2 RDMA_RENDEZVOUS_SIZE=4" + kNamed) == "j 2/4 at (default)");
}

TEST_CASE("a JobSet numbers the pods of all its Jobs") {
  const std::string pod =
      "JOB_COMPLETION_INDEX=2 JOB_GLOBAL_INDEX=1 JOBSET_GLOBAL_REPLICAS=2 JOBSET_UID=u"
      " JOBSET_RESTART_ATTEMPT=0 JOBSET_COORDINATOR=t-w-0-0.t JOB_COMPLETIONS=3";
  CHECK(outcome(pod) == "jobset-u-0 5/6 at t-w-0-0.t");
  CHECK(outcome(pod + " JOB_GLOBAL_INDEX=0 JOBSET_RESTART_ATTEMPT=1") ==
        "jobset-u-1 2/6 at t-w-0-0.t");
  for (const char* change : {" JOB_COMPLETIONS=", " JOB_COMPLETIONS=2", " JOB_GLOBAL_INDEX="}) {
    CHECK(says(outcome(pod + change + " RDMA_RENDEZVOUS_SIZE=6"), "starts again in each Job"));
  }
}

TEST_CASE("LeaderWorkerSet and SkyPilot give the whole job") {
  CHECK(outcome("LWS_WORKER_INDEX=1 LWS_GROUP_SIZE=4 LWS_LEADER_ADDRESS=v-0.v.ns") ==
        "lws-v-0.v.ns 1/4 at v-0.v.ns");
  const std::string sky =
      "SKYPILOT_NODE_RANK=1 SKYPILOT_NUM_NODES=2 SKYPILOT_TASK_ID=t_1"
      " SKYPILOT_NODE_IPS=10.0.0.1\n10.0.0.2";
  CHECK(outcome(sky) == "sky-t_1 1/2 at 10.0.0.1");
  CHECK(outcome(sky + " SKYPILOT_NODE_RANK=0 SKYPILOT_NUM_NODES=1") == "sky-t_1 0/1 at (local)");
  CHECK(outcome(sky + kTorch) == outcome(kTorch));
  const std::string by_hand = " RDMA_RENDEZVOUS_RANK=5 RDMA_RENDEZVOUS_SIZE=8";
  CHECK(says(outcome(sky + by_hand), "no unique job name"));
  CHECK(outcome(sky + by_hand + kNamed) == "j 5/8 at (default or local)");
}

TEST_CASE("Kubeflow's pods are the ranks, whatever WORLD_SIZE expects them to start") {
  const std::string pod = "PET_NODE_RANK=1 PET_NNODES=2 PET_MASTER_ADDR=t-0 PET_MASTER_PORT=23456";
  CHECK(outcome(pod + " JOB_COMPLETION_INDEX=1") == "kubeflow-t-0-23456 1/2 at t-0");
  const std::string first_version = pod + " MASTER_ADDR=t-0 MASTER_PORT=23456 RANK=1";
  CHECK(outcome(first_version + " WORLD_SIZE=16") == "kubeflow-t-0-23456 1/2 at t-0");
  CHECK(outcome(first_version + " WORLD_SIZE=2") == "torch-23456 1/2 at t-0");
  CHECK(outcome(first_version + " WORLD_SIZE=16 RANK=9 LOCAL_RANK=1") == "torch-23456 9/16 at t-0");
}

TEST_CASE("a one-host job of a top-level Flux instance is named for that instance too") {
  const std::string job = kFlux + " FLUX_JOB_ID_PATH=/fA FLUX_JOB_NNODES=1 FLUX_URI=local://";
  CHECK(mesh(job + "/tmp/flux-a/local-0").job != mesh(job + "/tmp/flux-b/local-0").job);
  CHECK(mesh(job + "/run/flux/local").job == "flux-fA");
  CHECK(mesh(job + "/tmp/flux-a/local-0 FLUX_JOB_ID_PATH=/fB/fA").job == "flux-fB/fA");
  // Each host has another socket.
  CHECK(mesh(job + "/tmp/flux-a/local-1 FLUX_JOB_NNODES=2").job == "flux-fA");
}

TEST_CASE("Intel MPI and Cray PALS name their launches") {
  CHECK(outcome(kIntel) == "impi-4b000000-9159-c41f-7763-06007f8ad07e 1/2 at (local)");
  const std::string pals = "pals-5a2ecfa0-c99b-47f4-ae07-636da6dcc07e 5/8 at (default)";
  CHECK(outcome(kPals) == pals);
  CHECK(outcome(kPals + " PALS_RANKID=") == pals);
  // MPICH's proxy has HYDI_CONTROL_FD only on the host of mpiexec.
  CHECK(says(outcome(kPals + kMpich + " HYDI_CONTROL_FD= PALS_RANKID=2"), "MPICH"));
  CHECK(says(outcome(kPals + " PMI_RANK= PMI_SIZE="), "mpiexec --env RDMA_RENDEZVOUS_SIZE=N"));
  CHECK(outcome(kPals + " PMI_RANK= PMI_SIZE= RDMA_RENDEZVOUS_SIZE=8") == pals);
}

TEST_CASE("the PALS variables that Slurm and Flux imitate are not another launch") {
  CHECK(outcome(kSlurm + " PALS_APID=12.3 PALS_RANKID=4 PMI_RANK=4 PMI_SIZE=7") == outcome(kSlurm));
  CHECK(outcome(kFlux + " PALS_APID=8724152320 PALS_RANKID=5") == outcome(kFlux));
}

TEST_CASE("each launcher gives the local rank, and a certain placement does too") {
  CHECK(plan(kSlurm + " SLURM_LOCALID=0").local_rank == 0U);
  CHECK(plan(kSlurm).local_size == 2U);
  for (const std::string& second :
       {kOpenMpi, kIntel, kPals, kTorchOneHost, kFlux + " FLUX_TASK_LOCAL_ID=1"}) {
    CHECK(plan(second).local_rank == 1U);
  }
  CHECK(!plan(kFlux).local_rank);
  CHECK(!plan(kPals + " RDMA_RENDEZVOUS_RANK=0" + kNamed).local_rank);
  CHECK(plan(kNamed + " RDMA_RENDEZVOUS_RANK=2 RDMA_RENDEZVOUS_SIZE=3 RDMA_RENDEZVOUS_HOSTS=x,y,x")
            .local_rank == 1U);
}

TEST_CASE("a launcher's damaged variable is named, and matters only if it is used") {
  CHECK(outcome(kSlurm + " SLURM_PROCID=x") ==
        "invalid_rank: SLURM_PROCID: \"x\" is not a whole number");
  CHECK(outcome(kSlurm + " SLURM_STEP_NODELIST=n[1")
            .starts_with("invalid_argument: SLURM_STEP_NODELIST"));
  CHECK(outcome(kSlurm + " SLURM_PROCID=x SLURM_STEP_NODELIST=n[1 RDMA_RENDEZVOUS_RANK=0"
                         " RDMA_RENDEZVOUS_ROOT=r") == "slurm-12.3@box 0/7 at r");
}

TEST_CASE("a job of another size is not taken for the launcher's one host") {
  CHECK(outcome(kOpenMpi + kNamed + " RDMA_RENDEZVOUS_SIZE=9") == "j 1/9 at (default or local)");
}

TEST_CASE("a host file gives no placement that mpirun contradicts") {
  const MemoryFile file("a slots=2\nb slots=2\n");
  const MemoryFile alternating("a\nb\na\nb\n");
  const std::string four = kOpenMpi + " OMPI_COMM_WORLD_SIZE=4 RDMA_RENDEZVOUS_HOSTFILE=";
  CHECK(hosts_by_rank(four + file.path()) == "a a b b");
  CHECK(hosts_by_rank(four + file.path() + " OMPI_MCA_rmaps_base_mapping_policy=node").empty());
  CHECK(hosts_by_rank(four + file.path() + " OMPI_COMM_WORLD_LOCAL_SIZE=3").empty());
  CHECK(hosts_by_rank(four + alternating.path()).empty());
}

TEST_CASE("under Open MPI 5, which hides its mapping, a host file gives only the hosts") {
  const MemoryFile file("a slots=2\nb slots=2\n");
  const std::string four =
      kOpenMpi5 + " OMPI_COMM_WORLD_SIZE=4 RDMA_RENDEZVOUS_HOSTFILE=" + file.path();
  CHECK(outcome(four).ends_with(" 1/4 at a"));
  CHECK(mesh(four).placement.hosts.size() == 2);
  CHECK(hosts_by_rank(four).empty());
}
