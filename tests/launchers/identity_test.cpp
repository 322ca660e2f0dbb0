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

TEST_CASE("an inner launch with a name of its own takes nothing from the outer one") {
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

TEST_CASE("a name that can repeat gains that of the launch around it") {
  CHECK(outcome(kSecondOfTwo + kTorch) == "torch-29500+slurm-12.3@box 1/2 at node1");
  CHECK(outcome(kOpenMpi + kTorch) == "torch-29500+" + mesh(kOpenMpi).job + " 1/2 at node1");
  CHECK(outcome(kSlurm + kFlux) == "flux-fDCB6RV+slurm-12.3@box 5/8 at (default)");
  CHECK(outcome(kSecondOfTwo + kMaster + " RANK=5 WORLD_SIZE=8") ==
        "torch-29500+slurm-12.3@box 5/8 at n1");
  CHECK(says(plan(kSecondOfTwo + kTorch).advice, "Only ranks inside \"slurm-12.3@box\""));
  CHECK(plan(kSecondOfTwo + kTorch + kNamed).advice.empty());
}

TEST_CASE("a launch that is spread over several steps has one name") {
  CHECK(mesh(kOneTask + kTorch).job == "torch-29500");
  const std::string part = kOneTask + kMaster + " SLURM_JOB_NODELIST=n[1-2] RANK=0 WORLD_SIZE=2";
  CHECK(mesh(part).job == "torch-29500+slurm-12@box");
  CHECK(mesh(part + " SLURM_STEP_ID=4 SLURM_STEP_NODELIST=n2 RANK=1").job == mesh(part).job);
  CHECK(mesh(part + " SLURM_JOB_ID=13 SLURM_JOB_ID_HET_GROUP_0=12").job == mesh(part).job);
}

TEST_CASE("workers in a batch script are named for its job, unless some may be on other hosts") {
  const std::string workers = kMaster + " RANK=0 WORLD_SIZE=4";
  CHECK(mesh(workers + " SLURM_JOB_ID=12 SLURM_JOB_NUM_NODES=1").job == "torch-29500+slurm-12");
  CHECK(mesh(workers + " SLURM_JOB_ID=12 SLURM_JOB_NUM_NODES=2").job == "torch-29500");
  CHECK(mesh(workers + " PBS_JOBID=7.head LOCAL_WORLD_SIZE=4").job == "torch-29500+pbs-7.head@n1");
  CHECK(mesh(workers + " LSB_JOBID=7 LOCAL_WORLD_SIZE=4").job == "torch-29500+lsf-7@n1");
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
  CHECK(outcome(kOneTask + " WORLD_SIZE=4 RDMA_RENDEZVOUS_RANK=3 RDMA_RENDEZVOUS_SIZE=4") ==
        "slurm-12.3@box 3/4 at (default or local)");
}

TEST_CASE("Lightning's workers are one job") {
  CHECK(outcome(kLightning) == "torch-40001 2/4 at 127.0.0.1");
  CHECK(outcome(kOneTask + kLightning) == "torch-40001+slurm-12.3@box 2/4 at 127.0.0.1");
  CHECK(outcome(kOneTask + " WORLD_SIZE=4 NODE_RANK=0 LOCAL_RANK=3") ==
        "torch+slurm-12.3@box 3/4 at (local)");
  CHECK(outcome(kOneTask + " WORLD_SIZE=4 RANK=3") == "torch+slurm-12.3@box 3/4 at (local)");
}

TEST_CASE("a worker on a later node has a rank only if the workers on each node can be counted") {
  const std::string worker = kMaster + " WORLD_SIZE=8 NODE_RANK=1 LOCAL_RANK=2";
  CHECK(outcome(kSecondOfTwo + worker) == "torch-29500+slurm-12.3@box 6/8 at n1");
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
  CHECK(outcome(kSecondOfTwo + " RANK=2 WORLD_SIZE=4" + by_hand) == "slurm-12.3@box 2/4 at n1");
}

TEST_CASE("the master's own host may call it localhost when the job has another root") {
  const std::string here = local_hostname();
  const std::string job = kTorch + " RDMA_RENDEZVOUS_ROOT=head MASTER_ADDR=";
  CHECK(mesh(job + here).job == "torch-29500@" + here);
  for (const char* self : {"localhost", "0.0.0.0", "127.0.0.1", "::1", "::"}) {
    CHECK(mesh(job + self).job == mesh(job + here).job);
    CHECK(says(plan(job + self).advice, "other hosts must give it as " + here));
  }
  const std::string full = here.substr(0, here.find('.')) + ".cluster";
  CHECK(mesh(job + "localhost RDMA_RENDEZVOUS_ROOT=" + full).job == "torch-29500@" + full);
  // The step has room for one launch, so any spelling will do.
  CHECK(mesh(kSecondOfTwo + job + "10.0.0.1").job == mesh(kSecondOfTwo + job + "localhost").job);
  CHECK(outcome(kTorch + " MASTER_ADDR=0.0.0.0") == "torch-29500 1/2 at 0.0.0.0");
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
}
