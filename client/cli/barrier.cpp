#include "client/cli/job_options.hpp"
#include "client/cli/output.hpp"
#include "client/cli/script_command.hpp"

namespace rdzv::cli {
namespace {

int barrier(const JobOptions& arguments) {
  ScriptCommand command(arguments, "barrier");
  command.join("").barrier();
  if (arguments.json) print("{}\n");
  command.succeed();
  return 0;
}

void declare_barrier(Parser& parser, JobOptions& arguments) {
  parser.describe("Wait until every rank of a job has arrived",
                  "  rdma-rendezvous barrier --job train --rank 0 --size 2 --root node1\n"
                  "  srun rdma-rendezvous barrier --timeout 5m");
  declare_job_options(parser, arguments);
}

const Registration kBarrier("barrier", declare_barrier, barrier);

}  // namespace
}  // namespace rdzv::cli
