#include "client/launch/identity.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <span>

#include "client/launch/nesting.hpp"
#include "client/launch/pods.hpp"
#include "client/launch/slurm.hpp"
#include "client/launch/torch.hpp"

namespace rdzv {
namespace {

using Launches = std::vector<Launch>;

bool is_single(const Launch& launch) { return launch.size.number() == 1U; }
bool is_several(const Launch& launch) { return launch.size.number().value_or(0) > 1; }
bool is_larger(const Given& a, const Given& b) { return b.number() && a.number() > b.number(); }

// Such as "Slurm (SLURM_PROCID=0, SLURM_STEP_NUM_TASKS=1)".
std::string show(const Launch& launch) {
  std::vector<std::string> settings;
  const bool placed = launch.rank && launch.rank.source.find(',') == std::string::npos;
  for (const Given& given : placed ? std::vector{launch.rank, launch.size}
                                   : std::vector{launch.size, launch.node, launch.local_rank}) {
    if (given) settings.push_back(given.source + "=" + printable(given.value));
  }
  return fmt::format("{} ({})", launch.launcher, fmt::join(settings, ", "));
}

// `launch`, less what `rival` contradicts.
Launch disputed(Launch launch, const Launch& rival) {
  launch.doubt = fmt::format(
      "the variables of {} and of {} disagree, and nothing shows which of them describe this job",
      show(launch), show(rival));
  launch.rank = launch.local_rank = launch.local_size = {};
  if (!agree(launch.size, rival.size)) launch.size = {};
  return launch;
}

// Whether the script's variables count the processes of `launch`, and not workers of its own.
bool counts_the_same(const Launch& script, const Launch& launch) {
  const bool spans_hosts = launch.root || disagree(launch.local_size, launch.size);
  return agree(script.size, launch.size) && !(script.on_one_host && spans_hosts);
}

bool copies(const Launch& script, const Launch& launch) {
  if (!counts_the_same(script, launch)) return false;
  if (script.rank) return agree(script.rank, launch.rank);
  return !disagree(script.local_rank, launch.local_rank) && !disagree(script.node, launch.node);
}

class Evidence {
 public:
  Evidence(const Environment& environment, const ProcessTable& processes)
      : environment_(environment), processes_(processes), nesting_(environment, processes) {}

  Launch weigh(Told told) {
    Launches launches = current_launches();
    std::optional<Launch> script = take(launches, Launcher::kScript);
    std::optional<Launch> pod = take(launches, Launcher::kPods);
    if (pod && script && counts_pods_and_processes(*script, environment_)) script.reset();
    // Ranks that the user has numbered need not be the pods.
    if (pod && told.rank_and_size) pod->job = pod->root = {};
    // Half a set of variables adds nothing to ranks that the user has numbered.
    const bool whole = script && script->rank && script->job_scope;
    if (script && !whole && told.rank_and_size && (told.job || !script->job)) script.reset();

    sort_from_the_inside(launches);
    if (script && !launches.empty()) {
      if (std::optional<Launch> instead = overrule(*script, launches)) {
        if (!instead->doubt.empty()) return *instead;
        launches.front() = std::move(*instead);
        script.reset();
      }
    }
    if (script && gives_a_place(*script)) {
      complete_script(*script, launches.empty() ? nullptr : &launches.front());
      launches.insert(launches.begin(), std::move(*script));
    }
    if (launches.empty()) return pod.value_or(Launch{});
    return confirm(launches.front(), std::span(launches).subspan(1));
  }

 private:
  static std::optional<Launch> take(Launches& launches, Launcher kind) {
    const auto found = std::ranges::find(launches, kind, &Launch::kind);
    if (found == launches.end()) return std::nullopt;
    Launch launch = std::move(*found);
    launches.erase(found);
    return launch;
  }

  Launches current_launches() {
    Launches launches = find_launches(environment_);
    if (!launches.empty() && in_batch_script(environment_, processes_)) drop_submitters(launches);
    for (Launch& launch : launches) {
      if (launch.kind == Launcher::kSlurm) add_slurm_hosts(launch, environment_);
      if (launch.kind == Launcher::kHydra && launch.job && nesting_.inherited_its_name(launch)) {
        launch.doubt = "this mpiexec runs inside another, whose I_MPI_HYDRA_UUID it has kept";
        launch.job = {};
      }
    }
    return launches;
  }

  // The launches that a batch script starts with are those of whoever submitted it.
  void drop_submitters(Launches& launches) {
    take(launches, Launcher::kSlurm);
    const std::optional<Process> script = slurm_task(environment_, processes_);
    if (!script) return;
    for (const Launch& stale : find_launches(script->environment)) {
      if (stale.kind == Launcher::kScript) continue;  // it may have set them before an exec
      std::erase_if(launches, [&](const Launch& launch) {
        return fingerprint(launch) == fingerprint(stale);
      });
    }
  }

  // Where nothing shows the order, it stays the usual one.
  void sort_from_the_inside(Launches& launches) {
    for (auto next = launches.begin(); next != launches.end(); ++next) {
      const auto innermost = std::find_if(next, launches.end(), [&](const Launch& launch) {
        return std::none_of(next, launches.end(), [&](const Launch& other) {
          return &other != &launch && nesting_.is_outside(launch, other);
        });
      });
      if (innermost != launches.end()) std::rotate(next, innermost, innermost + 1);
    }
  }

  // A script's variables may be left over, copy a launcher's, or describe workers that it started.
  // Returns nothing in that last case, and otherwise what becomes of the innermost launch.
  std::optional<Launch> overrule(const Launch& script, const Launches& launches) {
    Launch launch = launches.front();
    // Flux names no host, and gives all its ranks the same master, whether or not it is left over.
    if (launch.kind == Launcher::kFlux && !launch.on_one_host && counts_the_same(script, launch)) {
      launch.root = script.root;
    }
    if (nesting_.came_before(script, launch)) return launch;
    if (!gives_a_place(script)) {
      return is_single(launch) && is_several(script) ? disputed(launch, script) : launch;
    }
    if (copies(script, launch)) return launch;
    if (nesting_.started_with(script, launch)) {
      return is_larger(script.size, launch.size) ? disputed(launch, script) : launch;
    }
    const bool inside = nesting_.came_before(launch, script);
    const auto copied = [&](const Launch& other) { return copies(script, other); };
    if (!inside && std::ranges::any_of(launches, copied)) return launch;
    if (counts_the_same(script, launch)) return disputed(launch, script);
    if (inside || !launch.size || launch.kind > Launcher::kScript) return std::nullopt;
    return is_single(script) ? launch : disputed(launch, script);
  }

  Launch confirm(Launch launch, std::span<const Launch> around) {
    // One process for each of run's ranks is still run's job.
    if (is_single(launch) && !around.empty() && around.front().kind == Launcher::kRun) {
      return around.front();
    }
    for (const Launch& other : around) {
      // A job of one always succeeds, so a wrong guess there would never show.
      const bool risky = (is_single(launch) && is_several(other)) ||
                         (launch.kind == Launcher::kRun && !agree(launch.size, other.size));
      if (risky && !nesting_.is_outside(other, launch)) return disputed(launch, other);
    }
    if (!launch.job || !launch.name_can_repeat) return launch;
    launch.kind == Launcher::kFlux ? enclose_in_all(launch, around) : enclose(launch, around);
    return launch;
  }

  // Adds the name of the smallest launch or allocation that all the ranks are known to be in.
  void enclose(Launch& launch, std::span<const Launch> around) const {
    const Launch* outer = around.empty() ? nullptr : &around.front();
    if (outer != nullptr && is_larger(launch.agents, outer->size)) return;
    // MPICH has no name, but passes the variables of the launch around it to every rank.
    const auto named = std::ranges::find_if(
        around, [](const Launch& other) { return static_cast<bool>(other.job); });
    Given name = named != around.end() ? named->job : allocation_around(launch);
    if (outer != nullptr && may_span_steps(launch, *outer)) name = slurm_job_name(environment_);
    if (!name) return;
    append(launch.job, "+", name);
    launch.enclosed_by = name.value;
    // Then there is no room in `outer` for a second launch, with another master.
    if (outer != nullptr && outer->job && agree(launch.agents, outer->size)) launch.job_scope = {};
  }

  // Flux gives every rank its submitter's variables, but their order shows on one host at most.
  void enclose_in_all(Launch& launch, std::span<const Launch> around) const {
    std::map<Launcher, Given> names;
    for (const Launch& outer : around) {
      if (outer.job) names.emplace(outer.kind, outer.job);
    }
    if (Given job = batch_job()) names.emplace(Launcher::kSlurm, std::move(job));
    for (const auto& [kind, name] : names) append(launch.job, "+", name);
  }

  // As when a batch script runs srun once for each of its nodes.
  bool may_span_steps(const Launch& launch, const Launch& outer) const {
    return outer.kind == Launcher::kSlurm && launch.kind == Launcher::kScript && !launch.agents &&
           !launch.on_one_host && is_larger(launch.size, outer.size) &&
           disagree(variable(environment_, "SLURM_STEP_NODELIST"),
                    variable(environment_, "SLURM_JOB_NODELIST"));
  }

  // A batch script may start workers on other hosts with ssh, and those lack its variables.
  Given allocation_around(const Launch& launch) const {
    const bool one_node = variable(environment_, "SLURM_JOB_NUM_NODES").number() == 1U &&
                          launch.agents.number().value_or(1) == 1;
    return launch.on_one_host || one_node ? batch_job() : Given{};
  }

  Given batch_job() const {
    if (Given name = slurm_job_name(environment_)) return name;
    for (const auto& [prefix, key] : {std::pair{"pbs-", "PBS_JOBID"}, {"lsf-", "LSB_JOBID"}}) {
      if (const Given id = variable(environment_, key)) return {prefix + id.value, id.source};
    }
    return {};
  }

  const Environment& environment_;
  const ProcessTable& processes_;
  Nesting nesting_;
};

}  // namespace

Launch identify_launch(const Environment& environment, const ProcessTable& processes, Told told) {
  return Evidence(environment, processes).weigh(told);
}

}  // namespace rdzv
