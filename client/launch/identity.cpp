#include "client/launch/identity.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>
#include <utility>

#include "client/launch/digest.hpp"
#include "client/launch/hosts.hpp"
#include "client/launch/surroundings.hpp"

namespace rdzv {
namespace {

using enum Launcher;
using Launches = std::vector<Launch>;

bool is_single(const Launch& launch) { return launch.size.number() == 1U; }
bool is_several(const Launch& launch) {
  return launch.size.number() > 1U || launch.rank.number() > 0U;
}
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

// WORLD_SIZE alone gives a process none.
bool gives_a_place(const Launch& script) { return script.rank || script.local_rank; }

// Works out what a script left unsaid, where that is certain. It is a process of `around`.
void complete_script(Launch& script, const Launch& around) {
  const uint32_t size = script.size.number().value_or(0);
  const uint32_t nodes = agree(script.node, around.rank) ? around.size.number().value_or(0) : 0;
  // Lightning gives every node the same number of workers, and numbers them node by node.
  uint64_t per_node = script.local_size.number().value_or(0);
  if (per_node == 0 && nodes > 0 && size % nodes == 0) per_node = size / nodes;
  const auto node = script.node.number();
  const auto local_rank = script.local_rank.number();
  if (!script.rank && node && local_rank && (*node == 0 || *local_rank < per_node)) {
    script.rank = {std::to_string(*node * per_node + *local_rank), "NODE_RANK, LOCAL_RANK"};
  } else if (!script.rank) {
    script.doubt = fmt::format(
        "WORLD_SIZE={} is set, but RANK is not, and it does not follow from LOCAL_RANK={} and {}",
        printable(script.size.value), printable(script.local_rank.value),
        script.node ? fmt::format("NODE_RANK={}, which takes a LOCAL_WORLD_SIZE that fits them",
                                  printable(script.node.value))
                    : "no NODE_RANK");
  }
  // With no master of their own, the workers can only meet where the launch around them does.
  if (!is_single(around) && nodes == 0) return;
  if (!script.job && around.job) {
    script.job = {"torch", "WORLD_SIZE"};
    script.job.append("+", around.job);
  }
  if (!script.master && !script.on_one_host) {
    script.root = around.root;
    script.on_one_host = around.on_one_host;
  }
}

class Judge {
 public:
  Judge(const Environment& environment, const ProcessTable& processes, const Told& told)
      : environment_(environment), told_(told), ancestry_(environment, processes) {}

  Launch weigh() {
    Launches launches = current_launches();
    std::optional<Launch> script = take(launches, kScript);
    std::optional<Launch> pod = take(launches, kPods);
    // Kubeflow's RANK counts the pods, but its WORLD_SIZE the processes that they are to start.
    if (pod && script && !script->local_rank &&
        agree(script->rank, environment_["PET_NODE_RANK"]) &&
        disagree(script->size, environment_["PET_NNODES"])) {
      script.reset();
    }
    sort_from_the_inside(launches);
    if (std::optional<Launch> workers = numbered_by_hand()) {
      script = std::move(workers);
    } else if (script && told_.rank && told_.size && !(script->rank && script->master)) {
      script.reset();  // half a set of variables adds nothing
    } else if (script && !launches.empty()) {
      if (std::optional<Launch> instead = overrule(*script, launches)) {
        if (!instead->doubt.empty()) return *instead;
        launches.front() = std::move(*instead);
        script.reset();
      }
    }
    if (script && gives_a_place(*script)) {
      complete_script(*script, launches.empty() ? Launch() : launches.front());
      launches.insert(launches.begin(), std::move(*script));
    }
    if (pod && launches.empty()) {
      // Ranks that the user has numbered need not be the pods.
      if (told_.rank && told_.size) pod->job = pod->root = {};
      launches.push_back(*std::exchange(pod, std::nullopt));
    }
    if (launches.empty()) return {};
    Launch launch = confirm(launches.front(), std::span(launches).subspan(1));
    if (pod && !is_larger(launch.agents, pod->size))
      launch.partial_evidence[pod->launcher] = pod->job.value;
    return launch;
  }

 private:
  // Workers that get their rank and size as arguments, as from mp.spawn, are known by their master.
  std::optional<Launch> numbered_by_hand() const {
    if (!told_.rank || !told_.size || environment_["RANK"] ||
        disagree(environment_["WORLD_SIZE"], told_.size))
      return std::nullopt;
    Launches launches = find_launches([this](const char* name) {
      if (std::string_view(name) == "RANK") return told_.rank.value.c_str();
      return std::string_view(name) == "WORLD_SIZE" ? told_.size.value.c_str()
                                                    : environment_.get(name);
    });
    std::optional<Launch> workers = take(launches, kScript);
    const bool named = workers && workers->job && (!told_.job || is_named_for(told_.job, *workers));
    return named ? workers : std::nullopt;
  }

  static std::optional<Launch> take(Launches& launches, Launcher kind) {
    const auto found = std::ranges::find(launches, kind, &Launch::kind);
    if (found == launches.end()) return std::nullopt;
    Launch launch = std::move(*found);
    launches.erase(found);
    return launch;
  }

  Launches current_launches() {
    Launches launches = find_launches(environment_);
    std::erase_if(launches, [&](const Launch& launch) { return ancestry_.is_submitters(launch); });
    for (Launch& launch : launches) {
      if (launch.kind == kSlurm) add_slurm_hosts(launch, environment_);
      if (launch.kind == kHydra && !launch.job) launch.id = ancestry_.control_port(launch);
      // With that variable, its agents do not wait for each other.
      if (launch.kind == kTorchrun && !launch.on_one_host &&
          environment_["TORCH_ELASTIC_WORKER_IDENTICAL"].value != "1") {
        launch.starts = ancestry_.starts(launch);
      }
      if (launch.kind == kHydra && launch.job && ancestry_.is_mpiexec_nested(launch)) {
        launch.doubt = "this mpiexec runs inside another, whose I_MPI_HYDRA_UUID it has kept";
        launch.job = {};
      }
    }
    return launches;
  }

  // Where nothing shows the order, it stays the usual one.
  void sort_from_the_inside(Launches& launches) {
    for (auto next = launches.begin(); next != launches.end(); ++next) {
      const auto innermost = std::find_if(next, launches.end(), [&](const Launch& launch) {
        return std::none_of(next, launches.end(), [&](const Launch& other) {
          return &other != &launch && ancestry_.is_outside(launch, other);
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
    if (launch.kind == kFlux && !launch.on_one_host && counts_the_same(script, launch)) {
      launch.root = script.root;
    }
    if (ancestry_.came_before(script, launch)) return launch;
    if (!gives_a_place(script)) {
      return is_single(launch) && is_several(script) ? disputed(launch, script) : launch;
    }
    // Some of the workers that tasks start for themselves look like a copy, but for their master.
    const std::string& master = script.master.value;
    const bool is_address = Address::from_literal(master) && !names_itself(master);
    launch.partial_evidence["MASTER_PORT"] = environment_["MASTER_PORT"].value;
    launch.partial_evidence[is_address ? "master's address" : "master's name"] =
        is_address ? master : short_name(names_itself(master) ? local_hostname() : master);
    if (copies(script, launch)) return launch;
    if (ancestry_.started_with(script, launch)) {
      if (!is_larger(script.size, launch.size)) return launch;
      const bool is_one_worker =
          launch.kind == kSlurm && is_single(launch) && script.rank && script.job;
      return is_one_worker ? std::nullopt : std::optional(disputed(launch, script));
    }
    const bool inside = ancestry_.came_before(launch, script);
    const auto copied = [&](const Launch& other) { return copies(script, other); };
    if (!inside && std::ranges::any_of(launches, copied)) return launch;
    if (counts_the_same(script, launch)) return disputed(launch, script);
    if (inside || !launch.size || launch.kind > kScript) return std::nullopt;
    return is_single(script) ? launch : disputed(launch, script);
  }

  Launch confirm(Launch launch, std::span<const Launch> around) {
    // One process for each of run's ranks is still run's job.
    if (is_single(launch) && !around.empty() && around.front().kind == kRun) {
      return confirm(around.front(), around.subspan(1));
    }
    // A job of one always succeeds, so a wrong guess there would never show.
    for (const Launch& other : around) {
      if (!is_single(launch) || !is_several(other)) continue;
      if (launch.kind == kScript || !ancestry_.is_outside(other, launch)) {
        return disputed(launch, other);
      }
    }
    for (const Launch& other : told_.rank ? Launches() : unknown_launches(environment_)) {
      if (!is_several(other) || copies(other, launch)) continue;
      if (!ancestry_.was_added_inside(other.rank.source.c_str())) continue;
      launch.job = {};
      return disputed(launch, other);
    }
    if (is_single(launch) && !told_.size && std::ranges::none_of(around, is_several))
      suspect(launch);
    if (launch.kind != kRun && launch.kind != kSlurm) add_evidence(launch, around);
    return launch;
  }

  void suspect(Launch& launch) const {
    for (const std::string& sign : signs_of_others(environment_)) {
      if (environment_[kRunVariable].has(digest(sign))) continue;
      launch.doubt = fmt::format("{} makes this a job of one process, but {} shows more",
                                 show(launch), printable(sign));
      launch.rank = launch.size = {};
      return;
    }
  }

  void add_evidence(Launch& launch, std::span<const Launch> around) {
    // A batch script may start workers on other hosts with ssh, and those lack its variables.
    const bool is_flux = launch.kind == kFlux;
    Clues& clues = launch.on_one_host || is_flux ? launch.evidence : launch.partial_evidence;
    clues.merge(batch_clues(environment_));
    launch.evidence["namespace"] = pod_namespace(environment_);
    // Flux hides from its jobs the Slurm job that it runs in, but its broker still has that.
    if (is_flux)
      launch.partial_evidence["Flux's Slurm job"] = ancestry_.nearest("SLURM_JOB_ID").value;
    if (is_named_afresh(launch) || launch.kind == kFramework) {
      // Its ranks share the launches around it, so if one of those is in fact inside, unseen, they
      // differ in that. But the higher rows may reach other hosts by a Slurm step or through PALS.
      for (const Launch& outer : around) {
        const bool may_carry = launch.kind < kPals && (outer.kind == kSlurm || outer.kind == kPals);
        if (launch.on_one_host || !may_carry) clues[outer.launcher] = outer.job.value;
      }
      return;
    }
    if (around.empty() || may_span(launch, around.front())) return;
    // MPICH has no name, but passes the variables of the launch around it to every rank.
    for (const Launch& outer : around) {
      if (outer.job) launch.evidence.emplace("outer launch", outer.job.value);
    }
    // Then there is no room in it for a second launch, with another master.
    if (around.front().job && agree(launch.agents, around.front().size)) launch.master = {};
  }

  // As when a batch script runs srun once for each of its nodes, or for each worker.
  bool may_span(const Launch& launch, const Launch& outer) {
    if (launch.agents) return is_larger(launch.agents, outer.size);
    if (outer.kind != kSlurm || !is_larger(launch.size, outer.size)) return false;
    return ancestry_.started_with(launch, outer) ||
           (!launch.on_one_host &&
            disagree(environment_["SLURM_STEP_NODELIST"], environment_["SLURM_JOB_NODELIST"]));
  }

  const Environment& environment_;
  const Told& told_;
  Ancestry ancestry_;
};

}  // namespace

Launch identify_launch(const Environment& environment, const ProcessTable& processes,
                       const Told& told) {
  Launch launch = Judge(environment, processes, told).weigh();
  // Each of its processes may have numbered a job of its own in this way.
  const bool renumbered =
      told.rank && ((launch.rank.number() && disagree(told.rank, launch.rank)) ||
                    disagree(told.size, launch.size));
  if (renumbered && launch.job && !is_single(launch) && told.size.number() != 1U) {
    launch.doubt = fmt::format(
        "a launch's name goes only with its own ranks, and you gave other numbers than {}",
        show(launch));
    launch.job = {};
  }
  return launch;
}

bool is_named_for(const Given& job, const Launch& launch) {
  return launch.job && (job.value + '+').starts_with(launch.job.value + '+');
}

}  // namespace rdzv
