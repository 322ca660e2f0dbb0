// Generated nestings of launchers, each started twice on one model cluster. The ranks of one launch
// meet or are refused, and no rank meets one of another launch, in whichever order they arrive.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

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
  const char* array = nullptr;     // the two starts are elements of an array, and differ in this
  bool sees_processes = true;      // otherwise the ranks are in PID namespaces of their own

  std::string text() const {
    std::string all = fmt::format("root {}, /proc {}, array {}:", shared_root, sees_processes,
                                  array != nullptr ? array : "none");
    const auto show = [](const Level& level) {
      return fmt::format(" {} {} on {};", name_of(level.starter), level.size, level.hosts);
    };
    if (left_over) all += " left over" + show(*left_over);
    for (const Level& level : levels) all += show(level);
    return all;
  }
};

constexpr std::array kArrays{"PBS_JOBID",       "LSB_JOBINDEX",     "SGE_TASK_ID",
                             "OAR_ARRAY_INDEX", "AWS_BATCH_JOB_ID", "NOVEL_JOB_ID"};

struct Tally {
  unsigned met = 0;
  unsigned refused = 0;
};

bool is_hydra(Starter starter) { return starter == Starter::kMpich || starter == Starter::kIntel; }
bool is_torch(Starter starter) {
  return starter >= Starter::kTorchrun && starter != Starter::kUnknown;
}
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
  std::vector<Group> groups;
  for (const char* element : {"1", "2"}) {
    if (scenario.array != nullptr) shell[scenario.array] = element;
    groups.push_back({site.log_in(shell)});
  }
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

struct Claim {
  std::string place;  // the daemon, and the name under which the process waits there
  Clues clues;

  bool meets(const Claim& other) const {
    return place == other.place && !first_difference(clues, other.clues);
  }
};

// Nothing if it is refused.
std::optional<Claim> claim_of(const Site& site, const Scenario& scenario, const Group& launch,
                              Rank rank) {
  const pid_t pid = launch[rank];
  rdzv_options options = RDZV_OPTIONS_INIT;
  if (scenario.shared_root) options.root = "head";
  if (site.at(pid).variables.contains("argument RANK")) {
    options.rank = rank;
    options.size = std::ssize(launch);
  }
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
    return Claim{root + " " + member.job, read_evidence(member.evidence)};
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
  std::vector<Claim> others;
  for (const Group& launch : launches) {
    std::vector<Claim> claims;
    for (Rank rank = 0; rank < launch.size(); rank++) {
      const std::optional<Claim> own = claim_of(site, scenario, launch, rank);
      if (!own) continue;
      CAPTURE(own->place);
      for (const Claim& peer : claims) REQUIRE(own->meets(peer));
      // A job of one has ended before another could join it.
      for (const Claim& stranger : others) REQUIRE((launch.size() == 1 || !own->meets(stranger)));
      claims.push_back(*own);
    }
    (claims.size() < launch.size() ? tally.refused : tally.met)++;
    others.insert(others.end(), claims.begin(), claims.end());
  }
}

Level any_level(std::mt19937& random, Starter last = Starter::kCopy) {
  return {static_cast<Starter>(random() % (static_cast<unsigned>(last) + 1)),
          static_cast<uint32_t>(1 + random() % 3), static_cast<uint32_t>(1 + random() % 2)};
}

// The size of the innermost launch.
uint32_t ranks_of(std::span<const Level> levels) {
  uint32_t ranks = 1;
  for (const Level& level : levels) {
    if (level.starter == Starter::kCopy) continue;
    ranks = level.starter >= Starter::kJointTorchrun ? ranks * level.size : level.size;
  }
  return ranks;
}

// Whether the variables can tell the launches apart. docs/reference/launcher-variables.md lists
// where they cannot.
bool can_be_told(const Scenario& scenario) {
  std::vector<Level> all = scenario.levels;
  if (scenario.left_over) all.insert(all.begin(), *scenario.left_over);
  // With no launcher or batch system, two scripts with one master and port are the same script.
  if (scenario.array == nullptr && is_torch(scenario.levels[0].starter) &&
      scenario.levels[0].starter != Starter::kTorchrun) {
    return false;
  }
  // Both shells would have the socket of the run that has ended.
  if (all[0].starter == Starter::kRun && scenario.left_over &&
      scenario.levels[0].starter > Starter::kTorchrun)
    return false;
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
    // Intel's variables may come back, by way of another host, to the one whose proxy set them.
    const bool hydra = is_hydra(starter);
    const bool directly = outer == Starter::kIntel && !scenario.left_over;
    if (hydra && all[i].hosts > 1 && has_outside(i, Starter::kIntel) && !directly) return false;
    // With no name of its own, a second Hydra may give a process just what the first gave it.
    const auto twin = [&](const Level& level) {
      return is_hydra(level.starter) && level.size == all[i].size;
    };
    if (hydra && std::any_of(all.begin(), all.begin() + i, twin)) return false;
    // A private daemon serves one host.
    if (starter == Starter::kOpenMpi && all[i].hosts > 1 && has_outside(i, Starter::kRun))
      return false;
    // As many workers as there are ranks around them look like a copy of those ranks.
    const bool own_workers = starter == Starter::kWorkers || starter == Starter::kLightning ||
                             (i == 1 && scenario.left_over && is_script(starter));
    if (own_workers && all[i].size == all[i - 1].size) return false;
    const bool has_no_master =
        starter == Starter::kUnknown || starter == Starter::kSpawnWithNoMaster;
    if (has_no_master && all[i].size == ranks_of(std::span(all).first(i))) return false;
    // PALS shows no size beside Hydra's variables.
    const bool after_hydra = has_outside(i, Starter::kMpich) || has_outside(i, Starter::kIntel);
    if (has_no_master && after_hydra && has_outside(i, Starter::kPals)) return false;
    // Against the usual order, which only the first host shows.
    if (starter == Starter::kHorovod && all[i].hosts > 1 && first_torch < all.begin() + i)
      return false;
    // A step of one task that inherits a worker's variables looks like that worker.
    if (starter == Starter::kSrun && all[i].size == 1 && first_torch < all.begin() + i)
      return false;
    // An unknown launcher's only process is the one that started it.
    if (starter == Starter::kUnknown && all[i].size == 1) return false;
    // One process inside each of run's ranks stands for that rank.
    const bool single = all[i].size == 1 && starter < Starter::kJointTorchrun;
    if (single && has_outside(i, Starter::kRun)) return false;
  }
  return true;
}

}  // namespace

TEST_CASE("in any nesting, the ranks of a launch meet or are refused, and launches never mix") {
  Tally tally;
  Tally nameless;
  const char* more = std::getenv("RDZV_NESTINGS");
  for (unsigned seed = 0; seed < (more != nullptr ? parse_number(more) : 4000); seed++) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    Scenario scenario{.shared_root = random() % 3 == 0};
    if (random() % 3 == 0) scenario.left_over = any_level(random, Starter::kLightning);
    for (unsigned depth = 1 + random() % 3; depth > 0; depth--) {
      scenario.levels.push_back(any_level(random));
    }
    if (random() % 3 == 0) {
      Level& last = scenario.levels.back();
      last.starter = static_cast<Starter>(static_cast<unsigned>(Starter::kUnknown) + random() % 3);
    }
    if (random() % 2 == 0) scenario.array = kArrays.at(random() % kArrays.size());
    const Starter last = scenario.levels.back().starter;
    const bool is_nameless = last == Starter::kUnknown || last == Starter::kSpawnWithNoMaster;
    if (can_be_told(scenario)) check(scenario, random, is_nameless ? nameless : tally);
  }
  // MPICH has no name, so some are refused.
  CHECK(tally.refused > 0);
  CHECK(nameless.refused > nameless.met);
  CHECK(tally.met > 3 * tally.refused);
  MESSAGE(tally.met, " launches met and ", tally.refused, " were refused");
}

TEST_CASE("the usual nestings meet with no refusal, even where /proc shows nothing") {
  using enum Starter;
  std::mt19937 random(1);
  for (const Starter outer : {kSrun, kFlux, kPals, kIntel, kOpenMpi, kRun}) {
    for (const Starter inner : {kOpenMpi, kHorovod, kSpawn, kRun, kTorchrun, kJointTorchrun, kCopy,
                                kWorkers, kJointWorkers, kJointLightning}) {
      for (const bool sees_processes : {true, false}) {
        // An MPI launcher passes on a script's variables as often as it starts the script.
        const bool mpi = outer == kPals || outer == kIntel || outer == kOpenMpi;
        if (!sees_processes && mpi && is_script(inner) && inner != kCopy && inner != kSpawn)
          continue;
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
