// Generated nestings of launchers, each started twice on one model cluster. The ranks of one launch
// meet or are refused, and two launches never meet.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>

#include "client/launch/job_plan.hpp"
#include "tests/launchers/site.hpp"

using namespace rdzv;
using namespace rdzv::test;

namespace {

struct Level {
  Starter starter;
  uint32_t size;
  uint32_t hosts;
};

struct Scenario {
  std::optional<Level> left_over;  // in the shell, from a launch that has ended
  std::vector<Level> levels;       // from the outside in
  bool shared_root = false;        // every rank is given one root
  bool sees_processes = true;      // otherwise the ranks are in PID namespaces of their own

  std::string text() const {
    std::string all = fmt::format("root {}, /proc {}:", shared_root, sees_processes);
    const auto show = [](const Level& level) {
      return fmt::format(" {} {} on {};", name_of(level.starter), level.size, level.hosts);
    };
    if (left_over) all += " left over" + show(*left_over);
    for (const Level& level : levels) all += show(level);
    return all;
  }
};

struct Tally {
  unsigned met = 0;
  unsigned refused = 0;
};

bool is_hydra(Starter starter) { return starter == Starter::kMpich || starter == Starter::kIntel; }
bool is_torch(Starter starter) { return starter >= Starter::kTorchrun; }
bool is_script(Starter starter) {
  return is_torch(starter) && starter != Starter::kTorchrun && starter != Starter::kJointTorchrun;
}

std::vector<Group> start_all(Site& site, const Scenario& scenario) {
  Variables shell;
  if (const auto& old = scenario.left_over) {
    shell = site.at(site.start(old->starter, {site.log_in()}, old->size, old->hosts)[0].back())
                .variables;
    shell.erase("SLURM_TASK_PID");
  }
  std::vector<Group> groups{{site.log_in(shell)}, {site.log_in(shell)}};
  for (const Level& level : scenario.levels) {
    std::vector<Group> inner;
    for (const Group& group : groups) {
      for (Group& launch : site.start(level.starter, group, level.size, level.hosts)) {
        inner.push_back(std::move(launch));
      }
    }
    groups = std::move(inner);
  }
  return groups;
}

// The daemon and the name under which the process waits; nothing if it is refused.
std::optional<std::string> meeting_place(const Site& site, const Scenario& scenario,
                                         const Group& launch, Rank rank) {
  const pid_t pid = launch[rank];
  rdzv_options options = RDZV_OPTIONS_INIT;
  if (scenario.shared_root) options.root = "head";
  const ProcessTable blind = [](pid_t) { return std::nullopt; };
  try {
    const JobPlan plan = plan_job(options, site.environment_of(pid),
                                  scenario.sees_processes ? site.table_for(pid) : blind);
    const auto& member = std::get<MeshRank>(plan.member);
    CAPTURE(member.job);
    REQUIRE(member.rank == rank);
    REQUIRE(member.size == launch.size());
    const bool local = member.fallback == RootFallback::kLocal || member.root.host == "localhost";
    // A private daemon serves only the host of its `run`, so nothing else gets as far as a name.
    const bool is_private = plan.socket != kDefaultSocket;
    const std::string root = is_private ? plan.socket
                             : local    ? site.at(pid).host
                                        : member.root.host;
    return root + " " + member.job;
  } catch (const Error& error) {
    CAPTURE(error.message);
    REQUIRE(error.code == RDZV_INVALID_ARGUMENT);
    REQUIRE(error.message.find("RDMA_RENDEZVOUS_") != std::string::npos);
    return std::nullopt;
  }
}

void check(const Scenario& scenario, std::mt19937& random, Tally& tally) {
  INFO(scenario.text());
  Site site(random);
  const std::vector<Group> launches = start_all(site, scenario);
  std::map<std::string, const Group*> taken;
  for (const Group& launch : launches) {
    std::optional<std::string> place;
    bool refused = false;
    for (Rank rank = 0; rank < launch.size(); rank++) {
      const std::optional<std::string> own = meeting_place(site, scenario, launch, rank);
      refused |= !own;
      if (!own) continue;
      if (place) REQUIRE(*own == *place);
      place = own;
    }
    (refused ? tally.refused : tally.met)++;
    // A job of one has ended before another could join it.
    if (!place || launch.size() == 1) continue;
    CAPTURE(*place);
    REQUIRE(taken.emplace(*place, &launch).second);
  }
}

Level any_level(std::mt19937& random, Starter last = Starter::kCopy) {
  return {static_cast<Starter>(random() % (static_cast<unsigned>(last) + 1)),
          static_cast<uint32_t>(1 + random() % 3), static_cast<uint32_t>(1 + random() % 2)};
}

// Whether the variables can tell the launches apart. docs/reference/launcher-variables.md lists
// where they cannot.
bool can_be_told(const Scenario& scenario) {
  std::vector<Level> all = scenario.levels;
  if (scenario.left_over) all.insert(all.begin(), *scenario.left_over);
  // With no launcher, two scripts with one master and port are the same script.
  if (is_torch(scenario.levels[0].starter) && scenario.levels[0].starter != Starter::kTorchrun) {
    return false;
  }
  // A script inside another that sets torch's variables overwrites them, or some of them.
  const auto first_torch = std::ranges::find_if(all, is_torch, &Level::starter);
  if (first_torch != all.end() && std::any_of(first_torch + 1, all.end(), [](const Level& level) {
        return is_torch(level.starter) && level.starter != Starter::kTorchrun;
      })) {
    return false;
  }
  const auto has_outside = [&](size_t level, Starter starter) {
    return std::ranges::count(all.begin(), all.begin() + level, starter, &Level::starter) > 0;
  };
  for (size_t i = 1; i < all.size(); i++) {
    const Starter starter = all[i].starter;
    // Only the master and the port name a script that a launcher with no name starts.
    const Starter outer = all[i - 1].starter;
    const bool nameless =
        outer == Starter::kMpich || (outer == Starter::kIntel && has_outside(i - 1, outer));
    if (nameless && is_torch(starter) && starter != Starter::kTorchrun) return false;
    // Hydra passes Intel's id on, and only on mpiexec's own host does that show.
    const bool hydra = is_hydra(starter);
    if (hydra && all[i].hosts > 1 && has_outside(i, Starter::kIntel)) return false;
    // With no name of its own, a second Hydra may give a process just what the first gave it.
    const auto twin = [&](const Level& level) {
      return is_hydra(level.starter) && level.size == all[i].size;
    };
    if (hydra && std::any_of(all.begin(), all.begin() + i, twin)) return false;
    // A private daemon serves one host.
    if (starter == Starter::kOpenMpi && all[i].hosts > 1 && has_outside(i, Starter::kRun))
      return false;
    // As many workers as there are ranks around them look like a copy of those ranks.
    const bool own_workers = starter == Starter::kWorkers || starter == Starter::kLightning;
    if (own_workers && all[i].size == all[i - 1].size) return false;
    // One process inside each of run's ranks stands for that rank.
    const bool single = all[i].size == 1 && starter < Starter::kJointTorchrun;
    if (single && has_outside(i, Starter::kRun)) return false;
  }
  return true;
}

}  // namespace

TEST_CASE("in any nesting, the ranks of a launch meet or are refused, and launches never mix") {
  Tally tally;
  const char* more = std::getenv("RDZV_NESTINGS");
  for (unsigned seed = 0; seed < (more != nullptr ? parse_number(more) : 4000); seed++) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    Scenario scenario{.shared_root = random() % 3 == 0};
    if (random() % 3 == 0) scenario.left_over = any_level(random, Starter::kLightning);
    for (unsigned depth = 1 + random() % 3; depth > 0; depth--) {
      scenario.levels.push_back(any_level(random));
    }
    if (can_be_told(scenario)) check(scenario, random, tally);
  }
  // MPICH has no name, so some are refused.
  CHECK(tally.refused > 0);
  CHECK(tally.met > 3 * tally.refused);
  MESSAGE(tally.met, " launches met and ", tally.refused, " were refused");
}

TEST_CASE("the usual nestings meet with no refusal, even where /proc shows nothing") {
  using enum Starter;
  std::mt19937 random(1);
  for (const Starter outer : {kSrun, kFlux, kPals, kIntel, kOpenMpi, kRun}) {
    for (const Starter inner : {kOpenMpi, kRun, kTorchrun, kJointTorchrun, kCopy, kWorkers,
                                kJointWorkers, kJointLightning}) {
      for (const bool sees_processes : {true, false}) {
        // An MPI launcher passes on a script's variables as often as it starts the script.
        const bool mpi = outer == kPals || outer == kIntel || outer == kOpenMpi;
        if (!sees_processes && mpi && is_script(inner) && inner != kCopy) continue;
        const Scenario scenario{.levels = {{outer, 2, 2}, {inner, 3, 1}},
                                .sees_processes = sees_processes};
        Tally tally;
        check(scenario, random, tally);
        INFO(scenario.text());
        CHECK(tally.refused == 0);
      }
    }
  }
}
