#include "client/launch/ancestry.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <memory>

#include "common/text.hpp"
#include "common/text_file.hpp"

namespace rdzv {
namespace {

constexpr size_t kMostAncestors = 64;

Environment from_block(const std::string& settings) {
  return [block = std::make_shared<std::string>('\0' + settings)](const char* name) {
    const std::string start = '\0' + std::string(name) + '=';
    const size_t at = block->find(start);
    return at == std::string::npos ? nullptr : block->c_str() + at + start.size();
  };
}

std::set<std::string> launches_in(const Environment& environment) {
  std::set<std::string> fingerprints;
  for (const Launch& launch : find_launches(environment)) fingerprints.insert(fingerprint(launch));
  return fingerprints;
}

std::string folder_of(pid_t pid) {
  return pid == kThisProcess ? "/proc/self/" : fmt::format("/proc/{}/", pid);
}

// Python runs it as a script or as a module, and Accelerate runs it in its own process.
bool is_torchrun(const Process& process) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"torchrun", "torch.distributed.run", "torch.distributed.launch", "accelerate"});
  return std::ranges::any_of(split(process.arguments, '\0'), [&](std::string_view word) {
    return std::ranges::count(kNames, word.substr(word.rfind('/') + 1)) != 0;
  });
}

}  // namespace

std::string file_or_empty(const std::string& path) try {
  return read_file(path, size_t{8} << 20);
} catch (const ParseError&) {
  return "";
}

Duration since_boot() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::seconds(now.tv_sec) + from_ms(now.tv_nsec / 1'000'000);
}

// The second field is the program's name, which may hold anything.
ProcessStat::ProcessStat(pid_t pid) {
  const std::string stat = file_or_empty(folder_of(pid) + "stat");
  const size_t name_end = stat.rfind(") ");
  if (name_end != std::string::npos) text_ = stat.substr(name_end + 2);
}

std::string ProcessStat::field(size_t number) const {
  const auto fields = split(text_, ' ');
  return number - 3 < fields.size() ? std::string(fields[number - 3]) : "";
}

std::optional<Process> read_process(pid_t pid) {
  const ProcessStat stat(pid);
  if (!stat) return std::nullopt;
  const std::string words = file_or_empty(folder_of(pid) + "cmdline");
  const size_t command = std::min(words.find('\0'), words.size());
  const uint64_t ticks = std::strtoull(stat.field(22).c_str(), nullptr, 10);
  return Process{static_cast<pid_t>(Given{stat.field(4)}.number().value_or(0)),
                 words.substr(0, command), from_block(file_or_empty(folder_of(pid) + "environ")),
                 words.substr(command),
                 std::chrono::milliseconds(ticks * 1000 / sysconf(_SC_CLK_TCK))};
}

bool runs(const Process& process, std::string_view program) {
  return std::string_view(process.command).substr(process.command.rfind('/') + 1) == program;
}

bool Ancestry::came_before(const Launch& a, const Launch& b) {
  const std::string first = fingerprint(a);
  const std::string second = fingerprint(b);
  if (const Given around_run = environment_[kRunVariable]) {
    if (b.kind == Launcher::kRun) return around_run.has(first);
    if (a.kind == Launcher::kRun) return !around_run.has(second);
  }
  const auto seen_without = [&](const std::string& present, const std::string& absent) {
    return std::ranges::any_of(ancestors(), [&](const Ancestor& each) {
      return each.launches.contains(present) && !each.launches.contains(absent);
    });
  };
  return seen_without(first, second) && !seen_without(second, first);
}

// For the launchers that carry every variable to other hosts, where no ancestor has them.
bool Ancestry::started_with(const Launch& a, const Launch& b) {
  std::optional<Process> task = b.kind == Launcher::kSlurm ? slurm_task() : std::nullopt;
  // On another host, or in another PID namespace, that number is some other process.
  if (task && !agree(task->environment["SLURM_TASK_PID"], environment_["SLURM_TASK_PID"]))
    return false;
  for (size_t i = 1; !task && b.starter != nullptr && i < ancestors().size(); i++) {
    if (runs(ancestors_[i], b.starter)) task = ancestors_[i - 1];
  }
  const auto seen = task ? launches_in(task->environment) : std::set<std::string>();
  return seen.contains(fingerprint(a)) && seen.contains(fingerprint(b));
}

bool Ancestry::was_added_inside(const char* name) {
  const auto without = std::ranges::find_if(
      ancestors(), [&](const Ancestor& each) { return !each.environment[name]; });
  return without != ancestors_.end() && without != ancestors_.begin() &&
         without->launches == launches_in(environment_);
}

bool Ancestry::is_submitters(const Launch& launch) {
  // Slurm tells a script that it is task 0, and alone on its node.
  for (const char* name : {"SLURM_PROCID", "SLURM_GTIDS"}) {
    if (disagree(environment_[name], {"0"})) return false;
  }
  // Only the title of the slurmstepd above it shows that it is no step.
  const std::optional<Process> task = slurm_task();
  const std::optional<Process> parent = task ? processes_(task->parent) : std::nullopt;
  const std::string title = "slurmstepd: [" + environment_["SLURM_JOB_ID"].value + ".batch";
  if (!parent || !parent->command.starts_with(title)) return false;
  if (launch.kind == Launcher::kScript) return false;  // it may have set them before an exec
  return launch.kind == Launcher::kSlurm ||
         launches_in(task->environment).contains(fingerprint(launch));
}

bool Ancestry::is_mpiexec_nested(const Launch& hydra) {
  const auto proxy = std::ranges::find_if(
      ancestors(), [&](const Process& each) { return runs(each, hydra.starter); });
  // With no PATH, its variables are hidden from us, as in a user namespace.
  if (proxy == ancestors_.end() || !proxy->environment["PATH"]) return false;
  const auto shares = [&](const char* key) {
    return agree(environment_[key], proxy->environment[key]);
  };
  // On mpiexec's host the proxy is itself in a rank. Elsewhere the outer proxy's host overrides
  // its.
  return (proxy->environment["MPI_LOCALNRANKS"] && shares("I_MPI_HYDRA_UUID")) ||
         (environment_["HYDRA_BSTRAP_LOCALHOST"] && !shares("HYDRA_BSTRAP_LOCALHOST"));
}

std::string Ancestry::control_port(const Launch& hydra) {
  for (const Process& each : ancestors()) {
    if (!runs(each, hydra.starter)) continue;
    const auto words = split(each.arguments, '\0');
    const auto option = std::ranges::find(words, "--control-port");
    return words.end() - option > 1 ? std::string(option[1]) : "";
  }
  return "";
}

// Any other parent may have started after the workers of other hosts, as a container's shell does.
Starts Ancestry::starts(const Launch& torchrun) {
  if (ancestors().empty()) return {};
  const std::string own = fingerprint(torchrun);
  const auto above =
      std::find_if(ancestors_.begin() + 1, ancestors_.end(), [&](const Ancestor& each) {
        return !each.environment["TORCHELASTIC_RUN_ID"] || !each.launches.contains(own);
      });
  const bool is_agent = above != ancestors_.end() && is_torchrun(*above);
  return {is_agent ? above->started : Duration(), std::prev(above)->started};
}

Given Ancestry::nearest(const char* name) {
  Given given = environment_[name];
  for (const Ancestor& each : ancestors()) given = first_given({given, each.environment[name]});
  return given;
}

const std::vector<Ancestry::Ancestor>& Ancestry::ancestors() {
  if (!ancestors_.empty()) return ancestors_;
  for (auto process = processes_(kThisProcess); process && ancestors_.size() < kMostAncestors;
       process = processes_(process->parent)) {
    ancestors_.push_back({*process, launches_in(process->environment)});
  }
  return ancestors_;
}

// The process that Slurm started: a task of the step, or the batch script.
std::optional<Process> Ancestry::slurm_task() const {
  const auto pid = environment_["SLURM_TASK_PID"].number();
  return pid && *pid <= INT32_MAX ? processes_(static_cast<pid_t>(*pid)) : std::nullopt;
}

}  // namespace rdzv
