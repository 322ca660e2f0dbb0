// `exec`: runs one rank's command, with a private daemon, PyTorch's variables or a PMI-1 server.
#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>

#include "client/cli/exec/pmi_server.hpp"
#include "client/cli/exec/private_daemon.hpp"
#include "client/cli/exec/seating.hpp"
#include "client/cli/job_options.hpp"
#include "client/cli/output.hpp"
#include "client/cli/own_daemon.hpp"
#include "client/launch/job_plan.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

struct ExecArguments : JobOptions {
  bool is_private = false;
  bool is_newcomer = false;
  bool torch = false;
  bool pmi = false;
  std::string key_file;
  std::vector<std::string> command;
};

void check_usage(const ExecArguments& arguments, const JobPlan& plan) {
  refuse_if(arguments.torch && arguments.pmi, "--torch and --pmi exclude each other; give one");
  refuse_if(arguments.torch && !std::holds_alternative<MeshRank>(plan.member),
            "--torch needs a mesh job, but a network file gives a pairwise one; add --mesh");
  refuse_if(arguments.is_private && !arguments.socket.empty(),
            "--private and --socket exclude each other: a private daemon has its own socket");
  refuse_if(!arguments.is_private && !arguments.key_file.empty(),
            "--key-file is for a private daemon; add --private");
  refuse_if(arguments.is_newcomer && !arguments.is_private,
            "--newcomer is for a private launch; add --private, or run the command without exec");
  refuse_if(arguments.is_newcomer && (arguments.torch || arguments.pmi),
            "--newcomer cannot work with --torch or --pmi, which number the ranks at the start");
  refuse_if(arguments.pmi && !std::holds_alternative<MeshRank>(plan.member),
            "--pmi needs a mesh job, but a network file gives a pairwise one; add --mesh");
  refuse_if(arguments.job.retry_delay.count() != 0,
            "--retry-delay has no variable by which it could reach the command; remove it");
}

// The options reach the command as variables. What came from a launcher is left to that launcher's,
// which also tell where the ranks are.
Child with_variables(const ExecArguments& arguments, const JobPlan& plan) {
  rdma_rendezvous::Options given = arguments.job;
  if (given.network_as_mesh) {
    const auto& member = std::get<MeshRank>(plan.member);
    given = {.job = member.job,
             .rank = member.rank,
             .size = member.size,
             .root = member.root.text(),
             .timeout = given.timeout,
             .step = given.step};
  }
  Child child{.command = arguments.command};
  const auto set = [&](const char* name, const std::string& value) {
    if (!value.empty()) child.set.emplace_back(name, value);
  };
  const auto path = [](const std::string& file) {
    return file.empty() ? file : std::filesystem::absolute(file).string();
  };
  set("RDMA_RENDEZVOUS_JOB", given.job);
  set("RDMA_RENDEZVOUS_RANK", given.rank ? std::to_string(*given.rank) : "");
  set("RDMA_RENDEZVOUS_SIZE", given.size ? std::to_string(*given.size) : "");
  set("RDMA_RENDEZVOUS_ROOT", given.root);
  set("RDMA_RENDEZVOUS_STEP", given.step);
  set("RDMA_RENDEZVOUS_SECRET", arguments.job.secret.value_or(""));
  set("RDMA_RENDEZVOUS_HOSTS", given.hosts);
  set("RDMA_RENDEZVOUS_HOSTFILE", path(given.hostfile));
  set("RDMA_RENDEZVOUS_NETWORK", path(given.network));
  set("RDMA_RENDEZVOUS_SOCKET", path(arguments.socket));
  if (given.timeout.count() != 0) {
    set("RDMA_RENDEZVOUS_TIMEOUT", fmt::format("{}ms", given.timeout.count()));
  }
  // An option also wins over the variables that give the same in another way.
  if (!given.hosts.empty() || !given.hostfile.empty()) {
    child.unset = {"RDMA_RENDEZVOUS_HOSTS", "RDMA_RENDEZVOUS_HOSTFILE", "RDMA_RENDEZVOUS_ROOT"};
  }
  if (std::holds_alternative<MeshRank>(plan.member)) {
    child.unset.emplace_back("RDMA_RENDEZVOUS_NETWORK");
  }
  return child;
}

int run_task(const ExecArguments& arguments, const JobPlan& plan) {
  Child command = with_variables(arguments, plan);
  rdma_rendezvous::Options options = library_options(arguments);
  const auto* member = std::get_if<MeshRank>(&plan.member);
  const std::string job = member != nullptr ? member->job : "";

  Task task;
  PrivateDaemon daemon(task);
  if (arguments.is_private) {
    using Of = PrivateLaunch::Of;
    const Of tasks = arguments.is_newcomer ? Of::kNewcomer : Of::kExecs;
    daemon.open(PrivateLaunch(plan, tasks, arguments.key_file), options);
    command.set.emplace_back("RDMA_RENDEZVOUS_SOCKET", options.socket);
    command.set.emplace_back("RDMA_RENDEZVOUS_ROOT", options.root);
  }
  mark_variables(command);
  std::optional<Seating> seating;
  if (arguments.torch) {
    options.job = job + "+torch";
    rdma_rendezvous::Job tasks(options);
    seating.emplace(Share(), true, tasks, task).tell_torch(command, 0);
    erase_progress();
  }
  int status = 0;
  if (arguments.pmi) {
    options.job = job + "+pmi";
    status = run_with_pmi(task, std::move(command), options);
  } else {
    task.start(std::move(command));
    for (std::vector<pollfd> nothing; task.is_running();) task.wait(nothing);
    status = task.status();
  }
  status == 0 ? daemon.await_other_tasks() : daemon.name_earlier_ends();
  return status;
}

int exec(const ExecArguments& arguments) {
  if (arguments.is_private) forget_the_outer_daemon();
  rdma_rendezvous::Options options = library_options(arguments);
  if (arguments.is_newcomer) {
    // It has no place in the launch, and any will do to work out the rest.
    options.rank = 0;
    options.size = 2;
  }
  const JobPlan plan = plan_job(options.to_c(), ::getenv);
  check_usage(arguments, plan);
  try {
    return run_task(arguments, plan);
  } catch (const Interrupted& interruption) {
    return 128 + interruption.signal;
  } catch (const CannotExecute& cause) {
    say(fmt::format("cannot run {}: {}", quote(arguments.command[0]), cause.what()));
    return cause.status();
  }
}

void declare_exec(Parser& parser, ExecArguments& arguments) {
  parser.describe(
      "Run one rank's command, with a private daemon, for PyTorch or for MPICH",
      "  srun rdma-rendezvous exec --private -- ./my-program\n"
      "  rdma-rendezvous exec --pmi --job j --rank 0 --size 2 --hosts a,b -- ./mpi-app");
  parser.options_come_first();
  parser.flag("--private", "Start a daemon for this launch on each host; needs no root",
              arguments.is_private);
  parser.flag("--newcomer", "Join a private launch that is running, to grow it or replace a rank",
              arguments.is_newcomer);
  parser.text({"--key-file", "FILE",
               "Your key, made at first use (RDMA_RENDEZVOUS_KEY_FILE, or ~/.rdma-rendezvous/key)"},
              arguments.key_file);
  parser.flag("--torch", "Set the variables of PyTorch's env://, in place of torchrun",
              arguments.torch);
  parser.flag("--pmi", "Serve PMI-1 to the command, in place of MPICH's mpiexec", arguments.pmi);
  declare_job_options(parser, arguments);
  parser.words({.name = "COMMAND", .help = "What this rank runs, after --", .required = true},
               arguments.command);
}

const Registration kExec("exec", declare_exec, exec);

}  // namespace
}  // namespace rdzv::cli
