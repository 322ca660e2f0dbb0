#include "client/launch/nesting.hpp"

#include <algorithm>
#include <utility>

#include "client/launch/slurm.hpp"

namespace rdzv {
namespace {

constexpr const char* kHydraProxy = "hydra_pmi_proxy";

std::set<std::string> launches_of(const Process& process) {
  std::set<std::string> fingerprints;
  for (const Launch& launch : find_launches(process.environment)) {
    fingerprints.insert(fingerprint(launch));
  }
  return fingerprints;
}

// For the launchers that carry every variable to other hosts, where no ancestor has them.
const char* parent_of_tasks(Launcher kind) {
  if (kind == Launcher::kHydra) return kHydraProxy;
  if (kind == Launcher::kPals) return "palsd";
  return kind == Launcher::kFlux ? "flux-shell" : nullptr;
}

}  // namespace

bool Nesting::came_before(const Launch& a, const Launch& b) {
  const std::string first = fingerprint(a);
  const std::string second = fingerprint(b);
  if (const Given around_run = variable(environment_, kRunVariable)) {
    if (b.kind == Launcher::kRun) return around_run.value.find(first) != std::string::npos;
    if (a.kind == Launcher::kRun) return around_run.value.find(second) == std::string::npos;
  }
  read_ancestry();
  const auto seen_without = [&](const std::string& present, const std::string& absent) {
    return std::ranges::any_of(seen_, [&](const Fingerprints& seen) {
      return seen.contains(present) && !seen.contains(absent);
    });
  };
  return seen_without(first, second) && !seen_without(second, first);
}

bool Nesting::started_with(const Launch& a, const Launch& b) {
  const Fingerprints seen = seen_by_task_of(b);
  return seen.contains(fingerprint(a)) && seen.contains(fingerprint(b));
}

bool Nesting::was_added_inside(const char* name) {
  read_ancestry();
  for (size_t i = 1; i < ancestry_.size() && variable(ancestry_[i - 1].environment, name); i++) {
    if (variable(ancestry_[i].environment, name)) continue;
    return seen_[i] == launches_of({.environment = environment_});
  }
  return false;
}

bool Nesting::inherited_its_name(const Launch& hydra) {
  read_ancestry();
  return std::ranges::any_of(ancestry_, [&](const Process& process) {
    return runs(process, kHydraProxy) && variable(process.environment, "MPI_LOCALNRANKS") &&
           agree(variable(process.environment, hydra.job.source.c_str()),
                 variable(environment_, hydra.job.source.c_str()));
  });
}

void Nesting::read_ancestry() {
  if (std::exchange(has_read_, true)) return;
  ancestry_ = list_ancestry(processes_);
  for (const Process& process : ancestry_) seen_.push_back(launches_of(process));
}

Nesting::Fingerprints Nesting::seen_by_task_of(const Launch& launch) {
  if (launch.kind == Launcher::kSlurm) {
    const std::optional<Process> task = slurm_task(environment_, processes_);
    return task ? launches_of(*task) : Fingerprints();
  }
  const char* parent = parent_of_tasks(launch.kind);
  if (parent == nullptr) return {};
  read_ancestry();
  for (size_t i = 1; i < ancestry_.size(); i++) {
    if (runs(ancestry_[i], parent)) return seen_[i - 1];
  }
  return {};
}

}  // namespace rdzv
