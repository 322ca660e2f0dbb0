// The process that the user sees: it passes signals to the supervisor, and returns its status.
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "client/cli/children.hpp"
#include "client/cli/job_options.hpp"
#include "client/cli/run/pmix_server.hpp"
#include "client/cli/run/supervisor.hpp"
#include "client/launch/digest.hpp"
#include "common/text.hpp"
#include "proto/settings.hpp"

namespace rdzv::cli {
namespace {

struct RunArguments : JobOptions {
  LocalJob local;
  bool across = false;
  std::string key_file;
};

bool describes_a_job(const RunArguments& arguments) {
  const rdma_rendezvous::Options& job = arguments.job;
  const std::string texts =
      job.job + job.root + job.hosts + job.hostfile + job.network + job.step + arguments.key_file;
  return !texts.empty() || job.rank || job.size || job.secret || job.network_as_mesh;
}

void check_usage(const RunArguments& arguments) {
  const LocalJob& local = arguments.local;
  refuse_if((local.torch && (local.pmi || local.pmix)) || (local.pmi && local.pmix),
            "--torch, --pmi and --pmix exclude each other; give one");
  refuse_if(local.keep_going && (local.pmi || local.pmix),
            "--keep-going cannot work with --pmi or --pmix, since MPI needs every rank; remove it");
  refuse_if(!arguments.across && describes_a_job(arguments),
            "the options of a job, such as --job and --root, are for several hosts; add --across");
}

Across plan_across(const RunArguments& arguments) {
  forget_the_outer_daemon();
  const rdma_rendezvous::Options options = library_options(arguments);
  const JobPlan plan = plan_job(options.to_c(), ::getenv);
  refuse_if(!std::holds_alternative<MeshRank>(plan.member),
            "--across needs a mesh job, but a network file gives a pairwise one; add --mesh");
  const std::string secret = options.secret.value_or(variable(::getenv, kSecretVariable).value);
  return {options, PrivateLaunch(plan, PrivateLaunch::Of::kRuns, arguments.key_file, secret)};
}

int await_supervisor(pid_t supervisor) {
  const sigset_t signals = supervised_signals();
  int status = 0;
  while (waitpid(supervisor, &status, WNOHANG) == 0) {
    const int signal = sigwaitinfo(&signals, nullptr);
    if (signal < 0 || signal == SIGCHLD || is_ignored(signal)) continue;
    kill(supervisor, signal);
    if (signal == SIGTSTP) raise(SIGSTOP);
  }
  return shell_status(status);
}

int run(const RunArguments& arguments) {
  check_usage(arguments);
  LocalJob job = arguments.local;
  job.timeout = arguments.job.timeout;
  if (job.pmix) require_pmix();
  if (arguments.across) job.across = plan_across(arguments);
  std::signal(SIGCHLD, SIG_DFL);  // if it were ignored, no status could be collected
  const sigset_t signals = supervised_signals();
  sigprocmask(SIG_BLOCK, &signals, &job.blocked);

  // Both processes remove the directory, so either may be killed.
  const SocketDirectory directory("rdma-rendezvous-");
  const pid_t parent = getpid();
  const pid_t supervisor = fork();
  if (supervisor < 0) throw Error(RDZV_IO, "cannot start a process: " + errno_text(errno));
  return supervisor == 0 ? supervise(job, directory, parent) : await_supervisor(supervisor);
}

void declare(Parser& parser, RunArguments& arguments) {
  LocalJob& job = arguments.local;
  parser.describe(
      "Run N local ranks of a command on a private daemon",
      "  rdma-rendezvous run -n 4 -- ./my-program --its-option\n"
      "  rdma-rendezvous run -n 2 -- sh -c 'rdma-rendezvous exchange --data $$'\n"
      "  srun --ntasks-per-node=1 rdma-rendezvous run -n 8 --across --torch -- python train.py\n"
      "  rdma-rendezvous run -n 8 --across --job j --rank 0 --size 2 --hosts a,b --pmix -- "
      "./mpi-app");
  parser.options_come_first();
  parser.number(
      {.name = "-n", .value = "N", .help = "The number of ranks on this host", .required = true},
      job.size, 1, Settings().max_user_connections);
  parser.flag("--keep-going", "When a rank fails, let the others run to their end", job.keep_going);
  parser.flag("--torch", "Set the variables of PyTorch's env://, in place of torchrun", job.torch);
  parser.flag("--pmix", "Serve PMIx to the ranks, in place of Open MPI's mpirun", job.pmix);
  parser.flag("--pmi", "Serve PMI-1 to the ranks, in place of MPICH's mpiexec", job.pmi);
  parser.flag("--across",
              "Make one job with the runs of other hosts; --rank and --size count those",
              arguments.across);
  parser.text(
      {"--key-file", "FILE", "As for exec --private; a secret of 32 characters will also do"},
      arguments.key_file);
  declare_mesh_options(parser, arguments.job);
  parser.flag("--json", "Print its own errors as JSON", arguments.json);
  parser.words({.name = "COMMAND", .help = "What each rank runs, after --", .required = true},
               job.command);
}

const Registration kRegistration("run", declare, run);

}  // namespace
}  // namespace rdzv::cli
