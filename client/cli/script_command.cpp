#include "client/cli/script_command.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "client/cli/output.hpp"
#include "client/launch/digest.hpp"
#include "client/launch/job_plan.hpp"

namespace rdzv::cli {
namespace {

struct Ancestor {
  pid_t pid = 0;
  pid_t parent = 0;
  std::string program;  // the name of its file
  std::string started;
  bool is_forked = false;  // and has run no other program since, as a subshell
  bool is_interactive = false;
};

std::optional<Ancestor> read_ancestor(pid_t pid) {
  constexpr uint32_t kForkedWithNoExec = 0x40;
  const ProcessStat stat(pid);
  if (!stat) return std::nullopt;
  const auto number = [&](size_t n) { return Given{stat.field(n)}.number().value_or(0); };
  std::error_code hidden;
  const std::string program =
      std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid), hidden).filename();
  // A shell with job control has a terminal, and ignores the key that suspends.
  const bool has_job_control = number(7) != 0 && (number(33) >> (SIGTSTP - 1) & 1) != 0;
  return Ancestor{pid,
                  static_cast<pid_t>(number(4)),
                  program.substr(0, program.find_first_of(" .")),
                  stat.field(22),
                  (number(9) & kForkedWithNoExec) != 0,
                  has_job_control};
}

bool is_shell(const Ancestor& process) {
  constexpr std::array kShells{"sh",   "ash", "bash",  "busybox", "csh",  "dash",
                               "fish", "ksh", "ksh93", "mksh",    "tcsh", "zsh"};
  return std::ranges::count(kShells, process.program) > 0;
}

bool was_started_in(const Launch& launch, pid_t pid) {
  const std::optional<Process> process = launch.rank ? read_process(pid) : std::nullopt;
  return process && std::ranges::count(find_launches(process->environment), fingerprint(launch),
                                       fingerprint) > 0;
}

// The process that the launcher started, or else the shell that runs this command. A name may be
// used again, but a count must end with its script. Commands that a person types are no script.
std::optional<Ancestor> find_script(const Launch& launch, bool has_fresh_name) {
  std::optional<Ancestor> parent = read_ancestor(getppid());
  while (parent && (parent->program == "timeout" || parent->program == "time")) {
    parent = read_ancestor(parent->parent);
  }
  std::optional<Ancestor> script;
  for (auto above = parent; above && !above->is_interactive && was_started_in(launch, above->pid);
       above = read_ancestor(above->parent)) {
    script = above;
  }
  if (script) return script;
  // In a PID namespace of its own, the name is all that a command has in common with the next.
  if (!parent) return has_fresh_name ? std::optional(Ancestor()) : std::nullopt;
  while (parent->is_forked && is_shell(*parent)) {
    const std::optional<Ancestor> above = read_ancestor(parent->parent);
    if (!above || above->program != parent->program) break;
    parent = above;
  }
  return !parent->is_interactive && (has_fresh_name || is_shell(*parent)) ? parent : std::nullopt;
}

// The same for all commands of one rank in one script. It reads no host file, which may be a pipe.
std::optional<uint64_t> key_of_rank(const JobOptions& arguments) {
  const rdma_rendezvous::Options given = library_options(arguments);
  const rdzv_options options = given.to_c();
  if (!given.step.empty() || variable(::getenv, "RDMA_RENDEZVOUS_STEP")) return std::nullopt;
  const Told told = told_by(options, ::getenv);
  const Launch launch = identify_launch(::getenv, read_process, told);
  const Given job = first_given({told.job, launch.job});
  const Given size = first_given({told.size, launch.size});
  const std::optional<uint32_t> rank = first_given({told.rank, launch.rank}).number();
  const bool is_mesh = given.network_as_mesh || (given.network.empty() && job && size);
  if (!rank || size.number() == 1U || !is_mesh) return std::nullopt;
  const auto script = find_script(launch, is_named_afresh(launch) && is_named_for(job, launch));
  if (!script) return std::nullopt;
  return hash_of(fmt::format("{} {} {} {} {} {} {}", script->pid, script->started, *rank,
                             size.number().value_or(0), secret_digest(options.secret, ::getenv),
                             choose_socket(options.socket, ::getenv), job.value));
}

}  // namespace

ScriptCommand::ScriptCommand(const JobOptions& options, std::string_view what)
    : options_(options), what_(what) {
  const std::optional<uint64_t> key = key_of_rank(options);
  if (!key) return;
  last_ = counts_.emplace(*key).read();
  take_number(hash_of(what_));
}

void ScriptCommand::take_number(uint64_t command) {
  const bool repeats = last_.failed == command;
  own_ = {.failed = command,
          .number = last_.number + (repeats ? 0 : 1),
          .gave_up = repeats ? last_.gave_up : last_.failed != 0};
  if (counts_) counts_->write(own_);
}

rdma_rendezvous::Job ScriptCommand::join(std::string_view payload) {
  unsetenv(kCommandVariable);
  if (counts_) {
    take_number(hash_of(what_ + digest(payload)));
    const std::string count =
        fmt::format("{} {:d} {}", own_.number, last_.failed != 0, own_.gave_up);
    setenv(kCommandVariable, count.c_str(), 1);
  }
  return join_job(options_);
}

void ScriptCommand::succeed() {
  flush_output();
  if (counts_) counts_->write({.number = own_.number});
}

}  // namespace rdzv::cli
