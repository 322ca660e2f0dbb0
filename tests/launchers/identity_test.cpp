// Several launchers' variables at once, with nothing in /proc to show their order.
#include <doctest/doctest.h>

#include "client/launch/digest.hpp"
#include "tests/launchers/planning.hpp"
#include "tests/launchers/samples.hpp"

using namespace rdzv;
using namespace rdzv::test;

namespace {

const std::string kMaster = " MASTER_ADDR=n1 MASTER_PORT=29500";
const std::string kOneTask = kSlurm +
                             " SLURM_PROCID=0 SLURM_NODEID=0 SLURM_STEP_NUM_TASKS=1"
                             " SLURM_STEP_NODELIST=n1 SLURM_JOB_NODELIST=n1";
const std::string kSecondOfTwo = kSlurm +
                                 " SLURM_PROCID=1 SLURM_LOCALID=0 SLURM_STEP_NUM_TASKS=2"
                                 " SLURM_STEP_NODELIST=n[1-2] SLURM_JOB_NODELIST=n[1-2]";

}  // namespace

TEST_CASE("the inner launch names the job") {
  const std::string named_torch = kTorch + " TORCHELASTIC_RUN_ID=7";
  for (const std::string& inner : {named_torch, kTorchOneHost, kOpenMpi, kMpich, kIntel, kPals}) {
    CHECK(outcome(kSlurm + inner) == outcome(inner));
    CHECK(outcome("JOB_COMPLETION_INDEX=0" + inner) == outcome(inner));
  }
  CHECK(outcome(kFlux + kOpenMpi) == outcome(kOpenMpi));
  CHECK(outcome("RANK=0 WORLD_SIZE=1 MASTER_ADDR=m" + kOpenMpi) == outcome(kOpenMpi));
  CHECK(says(outcome(kSlurm + kMpich + " PMI_RANK=4 PMI_SIZE=7"), "MPICH"));
  CHECK(outcome(kSlurm + " RANK=0") == outcome(kSlurm));
  CHECK(outcome(kSlurm + " WORLD_SIZE=16") == outcome(kSlurm));
}

TEST_CASE("launches with one master and port differ in the launch around them") {
  CHECK(outcome(kSecondOfTwo + kTorch) == "torch-29500 1/2 at node1");
  const std::string workers = kMaster + " RANK=5 WORLD_SIZE=8";
  for (const std::string& inner : {kTorch, kTorch + " TORCHELASTIC_RUN_ID=2024", workers}) {
    CHECK(what_parts(kSecondOfTwo + inner, kSecondOfTwo + inner + " SLURM_STEP_ID=4") ==
          "outer launch");
  }
  CHECK(what_parts(kOpenMpi + kTorch, kSecondOfTwo + kTorch) == "outer launch");
  CHECK(what_parts(kSlurm + kFlux, kSlurm + kFlux + " SLURM_STEP_ID=4") == "Slurm");
  const std::string pod = " JOB_COMPLETION_INDEX=0 JOBSET_UID=u";
  CHECK(what_parts(kTorch + pod, kTorch + pod + " JOBSET_UID=v") == "JobSet");
}

TEST_CASE("launches that nest against the usual order, unseen, differ in the one that is inside") {
  CHECK(what_parts(kOpenMpi + kSlurm, kOpenMpi + kSlurm + " SLURM_STEP_ID=4") == "Slurm");
  CHECK(what_parts(kIntel + kFlux, kIntel + kFlux + " FLUX_JOB_ID=f2") == "Flux");
  CHECK(what_parts(kPals + kSlurm, kPals + kSlurm + " SLURM_STEP_ID=4") == "Slurm");
  const std::string wide = kOpenMpi + " OMPI_COMM_WORLD_LOCAL_SIZE=1";
  CHECK(what_parts(wide + kIntel, wide + kIntel + " I_MPI_HYDRA_UUID=2") == "Intel MPI");
  // This is also how mpirun looks when it reaches other hosts by a step of its own.
  CHECK(what_parts(wide + kSlurm, wide + kSlurm + " SLURM_STEP_ID=4").empty());
}

TEST_CASE("Flux's jobs with one id differ in their instance, as far as it shows") {
  const std::string job = kFlux + " FLUX_URI=local://";
  CHECK(what_parts(job + "/run/flux/local", job + "/tmp/flux-a/local-1") == "Flux instance");
  CHECK(what_parts(job + "/tmp/flux-b/local-0", job + "/tmp/flux-a/local-1").empty());
}

TEST_CASE("a launch that is spread over several steps is one") {
  CHECK(what_parts(kOneTask + kTorch, kOneTask + kTorch + " SLURM_STEP_ID=4").empty());
  const std::string part = kOneTask + kMaster + " SLURM_JOB_NODELIST=n[1-2] RANK=0 WORLD_SIZE=2";
  CHECK(what_parts(part, part + " SLURM_STEP_ID=4 SLURM_STEP_NODELIST=n2 RANK=1").empty());
  CHECK(what_parts(part, part + " SLURM_JOB_ID=13 SLURM_JOB_ID_HET_GROUP_0=12").empty());
  CHECK(what_parts(part, part + " SLURM_JOB_ID=13") == "SLURM_JOB_ID");
  CHECK(what_parts(part, part + " SLURM_RESTART_COUNT=1") == "SLURM_RESTART_COUNT");
}

TEST_CASE("every batch system's job and array element is evidence, which some ranks may lack") {
  const std::string worker = kMaster + " RANK=0 WORLD_SIZE=4 ";
  for (const std::string name : {"SLURM_JOB_ID",
                                 "PBS_JOBID",
                                 "PBS_ARRAYID",
                                 "PBS_ARRAY_INDEX",
                                 "LSB_JOBID",
                                 "LSB_JOBINDEX",
                                 "JOB_ID",
                                 "SGE_TASK_ID",
                                 "OAR_JOB_ID",
                                 "COBALT_JOBID",
                                 "PJM_JOBID",
                                 "PJM_BULKNUM",
                                 "AWS_BATCH_JOB_ID",
                                 "AWS_BATCH_JOB_ATTEMPT",
                                 "_CONDOR_SCRATCH_DIR",
                                 "RAY_JOB_ID",
                                 "NOVEL_JOB_ID",
                                 "PJM_SUBJOBID",
                                 "FLUX_ENCLOSING_ID",
                                 "LOADL_STEP_ID",
                                 "_CONDOR_REMOTE_SPOOL_DIR",
                                 "AZ_BATCH_JOB_ID",
                                 "AZ_BATCH_TASK_ID",
                                 "AZUREML_RUN_ID",
                                 "BATCH_JOB_UID",
                                 "TRAINING_JOB_NAME"}) {
    const std::string in_job = worker + name;
    CHECK(what_parts(in_job + "=7", in_job + "=8") == name);
    CHECK(what_parts(in_job + "=7", worker).empty());
  }
  CHECK(what_parts(worker + "AWS_BATCH_JOB_ID=a#0", worker + "AWS_BATCH_JOB_ID=a#1").empty());
  const std::string parallel = worker + "_CONDOR_NPROCS=2 _CONDOR_SCRATCH_DIR=";
  CHECK(what_parts(parallel + "/a", parallel + "/b").empty());
  const std::string lengthy = worker + "JOB_ID=" + std::string(5000, 'x');
  CHECK(what_parts(lengthy + "1", lengthy + "2") == "JOB_ID");
  CHECK(what_parts(kIntel + " PBS_JOBID=7", kIntel + " PBS_JOBID=8") == "PBS_JOBID");
}

TEST_CASE(
    "a name of the user's has no evidence of a batch job, but one that is made of the launch's "
    "has") {
  const std::string named = kTorch + " PBS_JOBID=7 RDMA_RENDEZVOUS_JOB=";
  for (const char* own : {"j", "torch-295000"}) {
    CHECK(what_parts(named + own, named + own + " PBS_JOBID=8").empty());
  }
  for (const char* made : {"torch-29500", "torch-29500+exec"}) {
    CHECK(what_parts(named + made, named + made + " PBS_JOBID=8") == "PBS_JOBID");
  }
}

TEST_CASE(
    "under a name of the user's, ranks that a launcher numbered meet only within its launch") {
  const std::string named = " RDMA_RENDEZVOUS_JOB=j RDMA_RENDEZVOUS_ROOT=a";
  CHECK(what_parts(kSlurm + named, kSlurm + named + " SLURM_STEP_ID=4") == kLaunchersName);
  CHECK(what_parts(kFlux + named, kFlux + named + " FLUX_JOB_ID=f2") == kLaunchersName);
  CHECK(what_parts(kSlurm + named, kSlurm + named + " PBS_JOBID=7 SLURM_PROCID=0").empty());
  CHECK(what_parts(kTorch + named, kTorch + named + " MASTER_PORT=1") == kLaunchersName);
  CHECK(what_parts(kTorch + named, kTorch + named + " TORCHELASTIC_RUN_ID=2") == kLaunchersName);
  CHECK(what_parts(kTorch + named, kTorch + named + " MASTER_ADDR=localhost").empty());
  const std::string script = " RANK=0 WORLD_SIZE=2 MASTER_ADDR=a MASTER_PORT=1" + named;
  CHECK(what_parts(script, script + " MASTER_PORT=2").empty());
  for (const char* own : {" RDMA_RENDEZVOUS_RANK=1", " RDMA_RENDEZVOUS_SIZE=100"}) {
    CHECK(mesh(kSlurm + named + own).evidence.empty());
  }
}

TEST_CASE("a launcher's name goes only with its own rank and size") {
  const std::string second = kSecondOfTwo + " RDMA_RENDEZVOUS_RANK=1 RDMA_RENDEZVOUS_SIZE=2";
  CHECK(outcome(second) == outcome(kSecondOfTwo));
  for (const std::string& other :
       {second + " RDMA_RENDEZVOUS_RANK=0", second + " RDMA_RENDEZVOUS_SIZE=3",
        kTorch + " RDMA_RENDEZVOUS_RANK=0"}) {
    CHECK(says(outcome(other), "goes only with its own ranks"));
    CHECK(says(outcome(other), "RDMA_RENDEZVOUS_JOB=NAME"));
    CHECK(mesh(other + kNamed).job == "j");
  }
  CHECK(outcome(second + kMaster) == "torch-29500 1/2 at n1");
  CHECK(outcome(second + kMaster + " RDMA_RENDEZVOUS_SIZE=8") == "torch-29500 1/8 at n1");
  CHECK(outcome(second + kMaster + " MASTER_ADDR=m" + kNamed) == "j 1/2 at n1");
}

TEST_CASE("workers that look like a copy of their tasks differ in their master") {
  const std::string first = kSecondOfTwo + kMaster + " SLURM_PROCID=0 RANK=0 WORLD_SIZE=2";
  const std::string second = kSecondOfTwo + kMaster + " RANK=1 WORLD_SIZE=2";
  CHECK(what_parts(first, second + " MASTER_PORT=29501") == "MASTER_PORT");
  CHECK(what_parts(first, second + " MASTER_ADDR=n2") == "master's name");
  for (const char* spelling : {"n1.cluster", "10.0.0.1", ""}) {
    CHECK(what_parts(first, second + " MASTER_ADDR=" + spelling).empty());
  }
}

TEST_CASE("variables that copy a launcher's rank and size are that launcher's job") {
  CHECK(outcome(kSlurm + kMaster + " RANK=4 WORLD_SIZE=7") == outcome(kSlurm));
  CHECK(outcome(kSlurm + kMaster + " RANK=04 WORLD_SIZE=7") == outcome(kSlurm));
  CHECK(outcome(kSlurm + " WORLD_SIZE=7 NODE_RANK=1 LOCAL_RANK=0 SLURM_LOCALID=0") ==
        outcome(kSlurm));
  CHECK(outcome(kOpenMpi + kMaster + " RANK=1 WORLD_SIZE=2") == outcome(kOpenMpi));
  CHECK(outcome(kFlux + kMaster + " RANK=5 WORLD_SIZE=8") == "flux-fDCB6RV 5/8 at n1");
  CHECK(outcome(kSlurm + kMaster + " RANK=4 WORLD_SIZE=7" + kOpenMpi) == outcome(kOpenMpi));
}

TEST_CASE("variables that disagree are refused, and shown") {
  CHECK(outcome(kSlurm + kMaster + " RANK=0 WORLD_SIZE=7") ==
        "invalid_argument: there is no certain rank: the variables of Slurm (SLURM_PROCID=4, "
        "SLURM_STEP_NUM_TASKS=7) and of torch.distributed (RANK=0, WORLD_SIZE=7) disagree, and "
        "nothing shows which of them describe this job. Unset what is left over from another "
        "launch, or use: export RDMA_RENDEZVOUS_RANK=R (the rdma-rendezvous command also takes "
        "--rank R)");
  CHECK(says(outcome(kOpenMpi + kMaster + " RANK=0 WORLD_SIZE=8"), "no certain rank or size"));
  CHECK(outcome(kSlurm + kMaster + " RANK=0 WORLD_SIZE=7 RDMA_RENDEZVOUS_RANK=2") ==
        "slurm-12.3@box 2/7 at n1");
}

TEST_CASE("a job of one is never a guess") {
  CHECK(says(outcome(kOneTask + " WORLD_SIZE=4"), "WORLD_SIZE=4"));
  CHECK(says(outcome(kSlurm + kMaster + " RANK=0 WORLD_SIZE=1"), "SLURM_STEP_NUM_TASKS=7"));
  CHECK(says(outcome(kSlurm + kOpenMpi + " OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1"),
             "disagree"));
  CHECK(outcome(kOneTask + " WORLD_SIZE=1") == outcome(kOneTask));
  const std::string alone = kMaster + " RANK=0 WORLD_SIZE=1 ";
  const std::string unknown = alone + "NOVEL_RANK=0 ";
  for (const std::string sign :
       {"LOCAL_RANK=1", "LOCAL_WORLD_SIZE=2", "PMIX_RANK=3", "ALPS_APP_PE=1",
        "MV2_COMM_WORLD_SIZE=4", "TPU_WORKER_ID=2", "NNODES=2", "NOVEL_SIZE=2"}) {
    const std::string shown = unknown + sign;
    CHECK(says(outcome(shown), sign + " shows more"));
    CHECK(outcome(shown + " RDMA_RENDEZVOUS_RANK=0 RDMA_RENDEZVOUS_SIZE=1")
              .starts_with("torch-29500 0/1"));
  }
  CHECK(says(outcome(kOneTask + " NOVEL_RANK=1"), "NOVEL_RANK=1 shows more"));
  CHECK(says(outcome(alone + kPals + " PMI_RANK= PMI_SIZE="), "PALS_RANKID=5"));
  CHECK(outcome(kOneTask + " LORA_RANK=8 BATCH_SIZE=32 SLURM_NNODES=3") == outcome(kOneTask));
  CHECK(outcome(kOneTask + " WORLD_SIZE=4 RDMA_RENDEZVOUS_RANK=3 RDMA_RENDEZVOUS_SIZE=4") ==
        "slurm-12.3@box 3/4 at (default or local)");
}

TEST_CASE("Lightning's workers are one job") {
  CHECK(outcome(kLightning) == "torch-40001 2/4 at 127.0.0.1");
  CHECK(outcome(kOneTask + kLightning) == "torch-40001 2/4 at 127.0.0.1");
  CHECK(outcome(kOneTask + " WORLD_SIZE=4 NODE_RANK=0 LOCAL_RANK=3") ==
        "torch+slurm-12.3@box 3/4 at (local)");
  CHECK(outcome(kOneTask + " WORLD_SIZE=4 RANK=3") == "torch+slurm-12.3@box 3/4 at (local)");
}

TEST_CASE("a worker on a later node has a rank only if the workers on each node can be counted") {
  const std::string worker = kMaster + " WORLD_SIZE=8 NODE_RANK=1 LOCAL_RANK=2";
  CHECK(outcome(kSecondOfTwo + worker) == "torch-29500 6/8 at n1");
  CHECK(outcome(worker + " LOCAL_WORLD_SIZE=4") == "torch-29500 6/8 at n1");
  for (const std::string& unknown :
       {worker, kOneTask + worker, kSecondOfTwo + worker + " WORLD_SIZE=9",
        kSecondOfTwo + worker + " LOCAL_RANK=4", kOneTask + worker + " NODE_RANK="}) {
    CAPTURE(unknown);
    CHECK(outcome(unknown).starts_with("invalid_argument: there is no certain rank: WORLD_SIZE="));
  }
}

TEST_CASE("half of torch's variables change nothing for ranks that are numbered by hand") {
  const std::string by_hand = " RDMA_RENDEZVOUS_RANK=2 RDMA_RENDEZVOUS_SIZE=4";
  CHECK(outcome(kLightning + by_hand + kNamed) == "j 2/4 at (default or local)");
  CHECK(outcome(kSecondOfTwo + " RANK=2 WORLD_SIZE=4" + by_hand + kNamed) == "j 2/4 at n1");
}

TEST_CASE("the master's own host may call it localhost when the job has another root") {
  const std::string here = local_hostname();
  const std::string job = kTorch + " RDMA_RENDEZVOUS_ROOT=head MASTER_ADDR=";
  for (const char* self : {"localhost", "0.0.0.0", "127.0.0.1", "::1", "::"}) {
    CHECK(what_parts(job + self, job + here).empty());
    CHECK(what_parts(job + self, job + "elsewhere") == "master");
  }
  const std::string full = here.substr(0, here.find('.')) + ".cluster";
  const std::string rooted = kTorch + " RDMA_RENDEZVOUS_ROOT=" + full + " MASTER_ADDR=";
  CHECK(what_parts(rooted + "localhost", rooted + full).empty());
  CHECK(what_parts(kTorch + " MASTER_ADDR=head", job + "head").empty());
  CHECK(what_parts(kTorch + " MASTER_ADDR=head", job + "elsewhere") == "master");
  // The step has room for one launch, so any spelling will do.
  CHECK(what_parts(kSecondOfTwo + job + "10.0.0.1", kSecondOfTwo + job + "localhost").empty());
  CHECK(outcome(kTorch + " MASTER_ADDR=0.0.0.0") == "torch-29500 1/2 at 0.0.0.0");
}

TEST_CASE("what the launch scripts of public projects set") {
  // PyTorch's DDP tutorial gives every training the same --rdzv_id.
  const std::string tutorial = kSecondOfTwo + kTorch + " TORCHELASTIC_RUN_ID=2024";
  CHECK(!what_parts(tutorial, tutorial + " SLURM_JOB_ID=13").empty());
  // Its ImageNet example numbers the workers of all nodes, and gives the master as an argument.
  const std::string spawned = " RDMA_RENDEZVOUS_RANK=5 RDMA_RENDEZVOUS_SIZE=8";
  CHECK(says(outcome(kSecondOfTwo + spawned), "RDMA_RENDEZVOUS_JOB=NAME"));
  CHECK(outcome(kOneTask + kMaster + " WORLD_SIZE=1" + spawned).starts_with("slurm-12.3@box 5/8"));
  // NERSC's tutorial copies Open MPI's numbers, under LSF.
  CHECK(outcome(kOpenMpi + kMaster + " LSB_JOBID=7 RANK=1 LOCAL_RANK=1 WORLD_SIZE=2") ==
        outcome(kOpenMpi));
  // ALCF's NCCL tests copy PMI's, and take a process to be alone where PALS has set none.
  const std::string pals = kPals + " MASTER_ADDR=n1";
  CHECK(outcome(pals + " RANK=5 LOCAL_RANK=1 WORLD_SIZE=8") == outcome(kPals));
  CHECK(says(outcome(pals + " PMI_RANK= PMI_SIZE= RANK=0 LOCAL_RANK=0 WORLD_SIZE=1"), "disagree"));
  // A wrapper for PALS leaves every node's master at localhost.
  const std::string wrapped =
      kPals + kMaster + " PMI_RANK= PMI_SIZE= RANK=5 WORLD_SIZE=8 MASTER_ADDR=localhost";
  CHECK(says(plan(wrapped).advice, "MASTER_ADDR is localhost"));
}

TEST_CASE("what exec set counts only in the batch job that it was set in") {
  const auto mark = [](const char* name, const char* value) {
    return fmt::format("RDMA_RENDEZVOUS_{}={},", name, digest(value));
  };
  const std::string own =
      " RDMA_RENDEZVOUS_SOCKET=/s RDMA_RENDEZVOUS_ROOT=a:20000"
      " RDMA_RENDEZVOUS_JOB=j RDMA_RENDEZVOUS_RANK=0 RDMA_RENDEZVOUS_SIZE=2"
      " RDMA_RENDEZVOUS_OWN=" +
      mark("SOCKET", "/s") + mark("ROOT", "a:20000") + mark("JOB", "j") + mark("RANK", "0") +
      mark("SIZE", "2") + "SLURM_JOB_ID=" + digest("11");
  CHECK(outcome(kSlurm + own + " SLURM_JOB_ID=11") == "j 0/2 at a:20000");
  CHECK(outcome(own) == "j 0/2 at a:20000");
  CHECK(outcome(kSlurm + own) == outcome(kSlurm));
  for (const char* batch : {" FLUX_ENCLOSING_ID=f1", " LOADL_STEP_ID=n.7.0", " PBS_JOBID=7"}) {
    CHECK(outcome(kOpenMpi + own + batch) == outcome(kOpenMpi));
  }
  CHECK(outcome(own + " JOB_ID=mine") == "j 0/2 at a:20000");
  CHECK(plan(kSlurm + own).socket == kDefaultSocket);
  CHECK(outcome(kSlurm + own +
                " RDMA_RENDEZVOUS_ROOT=b RDMA_RENDEZVOUS_JOB=k RDMA_RENDEZVOUS_SIZE=3") ==
        "k 0/3 at b");
}

TEST_CASE("run's variables are a launcher's, and say which ranks share this host") {
  const std::string run =
      " RDMA_RENDEZVOUS_JOB=run RDMA_RENDEZVOUS_ROOT=localhost RDMA_RENDEZVOUS_RANK=0"
      " RDMA_RENDEZVOUS_SIZE=1 RDMA_RENDEZVOUS_RUN=0/1";
  CHECK(outcome(run) == "run 0/1 at localhost");
  CHECK(mesh(run + kTorchOneHost).size == 2);
  const JobPlan across =
      plan(run + " RDMA_RENDEZVOUS_RANK=5 RDMA_RENDEZVOUS_SIZE=7 RDMA_RENDEZVOUS_RUN=5/7:1/3");
  CHECK(across.local_rank == 1U);
  CHECK(across.local_size == 3U);
  CHECK(says(outcome(run + " RDMA_RENDEZVOUS_RUN=1/2 RDMA_RENDEZVOUS_SIZE=3"),
             "goes only with its own ranks"));
}
