// Fuzzes the core: jobs run and recover while their messages are damaged. Their results may then be
// anything. But no daemon may crash or hold memory that it has not charged, and every call ends by
// its deadline. A client is not trusted as a daemon is, so its garbage must also cost other users
// nothing, and leave nothing behind.
#include "tests/simulation/scenarios.hpp"

#include <array>

#include "tests/simulation/expectations.hpp"
#include "tests/simulation/garbage/garbler.hpp"

namespace rdzv::sim {
namespace {

constexpr std::array kNames{"damaged batches", "damaged messages between daemons",
                            "damaged requests"};
constexpr Uid kBystander = 2000;

void launch_victim(Cluster& cluster, bool large) {
  World& world = cluster.world;
  Job job = cluster.draw_shared_job();
  job.timeout = 3s;
  job.longest_pause = 10ms;
  job.host_of.push_back(cluster.any_host());
  cluster.add_activities(job);
  if (!large && world.chance(50)) {
    job.recovery = world.one_of({Operation::kShrink, Operation::kShrink, Operation::kReplace});
  }
  const Ranks ranks = cluster.launch(job, 10ms);
  if (!job.recovery) return;
  world.after(world.up_to(200ms), [victim = ranks[0]] { victim->kill(); });
  Script newcomer = cluster.script_for(job, 0);
  newcomer.enters = true;
  if (job.recovery == Operation::kReplace) cluster.launch(cluster.any_host(), newcomer, 300ms);
}

}  // namespace

const char* scenario_name(uint64_t seed) { return kNames[seed % kNames.size()]; }

Outcome run_seed(uint64_t seed, bool tracing) {
  using Target = Garbler::Target;
  const auto target = static_cast<Target>(seed % kNames.size());
  Cluster cluster(seed, {.trees = seed % 7 == 0}, tracing);
  World& world = cluster.world;
  const Uid user = cluster.draw_shared_job().uid;
  Garbler garbler(world, target, user, world.one_of({4, 15, 60}));
  cluster.network.tamper = [&](const End& from, std::string_view frames) {
    return garbler.pass(from, frames);
  };
  cluster.referee.excused = user;
  if (target == Target::kBatches || world.chance(30)) cluster.referee.least_padding = 3000;
  for (Node& node : cluster.nodes) node.expects_nonsense = target != Target::kRequests;

  for (int wave = 0; wave < 3; wave++) {
    launch_victim(cluster, target == Target::kBatches);
    Ranks bystanders;
    if (target == Target::kRequests) {
      Job job = cluster.draw_shared_job();
      job.uid = kBystander;
      bystanders = cluster.launch(job, 10ms);
    }
    world.run_for(1min);
    require_success(bystanders);
    // Damage can lengthen a timeout, and can make a job recover for ever.
    for (size_t i = 0; i < cluster.processes.size(); i++) cluster.processes[i].kill();
  }
  cluster.network.tamper = {};
  if (target != Target::kMesh) cluster.await_rest();
  return {world.steps(), cluster.referee.results(), garbler.damaged(), world.random()};
}

}  // namespace rdzv::sim
