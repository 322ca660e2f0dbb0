// Each seed plays one scenario. Agreement and deadlines are checked in all of them, and each adds
// what the guarantees promise for its kind of fault. Then the faults stop: jobs under the same
// names must succeed, and in the end the daemons must hold nothing.
#include "tests/simulation/scenarios.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "tests/simulation/elastic_jobs.hpp"
#include "tests/simulation/expectations.hpp"
#include "tests/simulation/long_jobs.hpp"
#include "tests/simulation/rules.hpp"

namespace rdzv::sim {
namespace {

Ranks launch_jobs(Cluster& cluster, Duration spread) {
  Ranks all;
  for (size_t slot = 0, count = 1 + cluster.world.below(4); slot < count; slot++) {
    Job job = cluster.draw_job(slot, cluster.world.chance(15));
    cluster.add_activities(job);
    const Ranks ranks = cluster.launch(job, spread);
    all.insert(all.end(), ranks.begin(), ranks.end());
  }
  return all;
}

// All ranks but `absent`.
Ranks launch_without(Cluster& cluster, const Job& job, const std::vector<Rank>& absent) {
  Ranks ranks;
  for (Rank rank = 0; rank < job.size(); rank++) {
    if (std::count(absent.begin(), absent.end(), rank) != 0) continue;
    ranks.push_back(&cluster.launch(job, rank, cluster.world.up_to(500ms)));
  }
  return ranks;
}

// Launches a rank that makes only the first `count` calls, and then stays.
Process& launch_quitter(Cluster& cluster, const Job& job, Rank rank, size_t count) {
  Script script = cluster.script_for(job, rank);
  script.calls.resize(count);
  script.stays = true;
  return cluster.launch(job.host_of[rank], script, 0us);
}

void await_calls(Cluster& cluster, const Process& process) {
  const auto done = [&] { return process.completed() == process.script().calls.size(); };
  require(cluster.world.run_until(done, 1min), process, "succeed");
}

void hiccups_cost_no_job(Cluster& cluster) {
  World& world = cluster.world;
  for (int wave = 0; wave < 2; wave++) {
    const auto spread = world.one_of<Duration>({0us, 20ms, 2s});
    const Ranks ranks = launch_jobs(cluster, spread);
    for (uint64_t count = world.below(3); count > 0; count--) {
      world.after(world.up_to(spread + 100ms), [&] { cluster.cause_hiccup(); });
    }
    cluster.ambush(world.below(6), [&] { cluster.cause_hiccup(); });
    cluster.await_ranks();
    require_success(ranks);
    world.run_for(world.up_to(20s));
  }
}

void restarts_in_the_first_roll_are_invisible(Cluster& cluster) {
  World& world = cluster.world;
  Job job = cluster.draw_shared_job();
  job.retries = world.chance(50);
  const Rank last = world.below(job.size());
  Ranks ranks = launch_without(cluster, job, {last});
  for (uint64_t count = 1 + world.below(3); count > 0; count--) {
    world.run_for(world.up_to(2s));
    if (world.chance(70)) {
      const Duration downtime = world.up_to(12s);
      cluster.restart_daemon(world.chance(40) ? job.root : cluster.any_host(), downtime);
      world.run_for(downtime + 2s);
    } else {
      Process*& victim = ranks[world.below(ranks.size())];
      if (job.retries) {
        victim->cancel();
      } else {
        victim->kill();
        victim = &cluster.launch(job, victim->rank(), world.up_to(1s));
      }
    }
  }
  // A withdrawal that crossed the close would fail the exchange, and is allowed to.
  world.run_for(kSettle);
  if (world.chance(50)) {  // the last rank comes while a daemon is down
    Node& node = cluster.nodes[cluster.any_host()];
    node.kill();
    world.after(200ms + world.up_to(2s), [&node] { node.start(); });
    world.run_for(200ms);
  }
  ranks.push_back(&cluster.launch(job, last, 0us));
  cluster.await_ranks();
  require_success(ranks);
}

// A daemon dies in the middle of an exchange, and each rank that ends runs again under the name.
void attempts_never_mix(Cluster& cluster) {
  World& world = cluster.world;
  Job job = cluster.draw_shared_job();
  job.calls = {Operation::kExchange};
  job.timeout = 15s;
  const Ranks ranks = cluster.launch(job, 0us);
  for (Process* rank : ranks) {
    rank->on_exit = [&cluster, &job, rank] { cluster.launch(job, rank->rank(), 100ms); };
  }
  const Process& first = *ranks[world.below(ranks.size())];
  world.run_until([&] { return first.completed() > 0; }, 1min);
  if (cluster.style.warm && world.chance(50)) {  // the root is gone, with results still on the way
    cluster.cut_power(job.root, 1ms + world.up_to(1s));
    return cluster.await_ranks();
  }
  for (const Process* rank : ranks) {
    if (rank->completed() > 0 || !world.chance(50)) continue;
    Node& node = cluster.nodes[rank->host()];
    world.chance(50) ? node.kill() : node.kill_in_next_turn();
    world.run_for(world.up_to(1s));
    node.kill();
    node.start();
    break;
  }
  cluster.await_ranks();
}

// A parent that has no rank of the job goes down or stands still, before its calls or during them.
void harm_a_parent(Cluster& cluster, Job& job) {
  World& world = cluster.world;
  const HostId parent = 1 + world.below(2);
  if (parent == job.root) return;
  job.timeout = world.one_of<Duration>({2500ms, 5s});
  std::replace(job.host_of.begin(), job.host_of.end(), parent, HostId{4});
  world.after(Duration(world.below(Duration(job.timeout - 2s).count() / (1 + world.below(100)))),
              [&cluster, parent] {
                const uint64_t manner = cluster.world.below(3);
                if (manner == 0) cluster.cut_power(parent, 8s);
                if (manner == 1) cluster.nodes[parent].pause(cluster.world.up_to(8s));
                if (manner == 2) cluster.restart_daemon(parent, cluster.world.up_to(6s));
              });
}

void a_timeout_names_exactly_the_missing(Cluster& cluster) {
  World& world = cluster.world;
  Job job = cluster.draw_shared_job();
  job.timeout = 5s;
  job.longest_pause = 10ms;
  if (cluster.style.trees) harm_a_parent(cluster, job);
  const size_t round = world.below(job.calls.size());
  std::vector<Rank> absent{static_cast<Rank>(world.below(job.size()))};
  if (job.size() > 2 && world.chance(50)) absent.push_back((absent[0] + 1) % job.size());
  Ranks quitters;
  for (const Rank rank : absent) {
    if (round > 0) quitters.push_back(&launch_quitter(cluster, job, rank, round));
  }
  const Ranks ranks = launch_without(cluster, job, absent);
  world.run_for(3 * job.timeout);
  for (const Process* rank : ranks) {
    require(rank->completed() == round, *rank, "complete the calls that all ranks made");
    require_blame(*rank, RDZV_TIMEOUT, absent);
  }
  for (Process* quitter : quitters) quitter->kill();
}

void a_death_is_named_within_a_second(Cluster& cluster) {
  World& world = cluster.world;
  Job job = cluster.draw_shared_job();
  const size_t round = job.calls.size();
  job.calls.push_back(Operation::kExchange);
  Process& victim = launch_quitter(cluster, job, world.below(job.size()), round);
  const Ranks ranks = launch_without(cluster, job, {victim.rank()});
  const size_t last = 1 + world.below(round);
  require(world.run_until([&] { return victim.completed() >= last; }, 1min), victim, "succeed");
  world.run_for(world.up_to(2s));
  victim.kill();
  cluster.await_ranks();
  for (const Process* rank : ranks) {
    require(rank->completed() >= victim.completed(), *rank, "get what the dead rank completed");
    require_blame(*rank, RDZV_PEER_FAILED, {victim.rank()});
    require(rank->ended_at() <= std::max(victim.ended_at(), rank->called_at()) + 1s, *rank,
            "learn of the death within a second");
  }
}

void a_stopped_daemon_still_forwards(Cluster& cluster) {
  Job job = cluster.draw_shared_job();
  const Ranks ranks = cluster.launch(job, 100ms);
  const HostId host = job.host_of[cluster.world.below(job.size())];
  for (const Process* rank : ranks) {
    if (rank->host() == host) await_calls(cluster, *rank);
  }
  cluster.nodes[host].stop();
  cluster.await_ranks();
  require_success(ranks);
  cluster.world.run_for(kSettle);
  cluster.nodes[host].start();
}

void a_silent_host_is_named(Cluster& cluster) {
  World& world = cluster.world;
  Job job = cluster.draw_shared_job();
  const size_t round = job.calls.size();
  job.calls.push_back(Operation::kExchange);
  Process& quitter = launch_quitter(cluster, job, world.below(job.size()), round);
  const Ranks ranks = launch_without(cluster, job, {quitter.rank()});
  await_calls(cluster, quitter);
  world.run_for(kSettle + world.up_to(5s));

  const HostId host = quitter.host();
  const Time silenced = world.now();
  const uint64_t manner = world.below(4);
  if (manner == 0) cluster.cut_power(host, 20s);
  if (manner == 1) cluster.partition({host}, 20s);
  if (manner == 2) cluster.nodes[host].pause(20s);
  if (manner == 3) cluster.nodes[host].kill();
  world.run_for(20s);
  std::vector<Rank> lost;
  for (Rank rank = 0; rank < job.size(); rank++) {
    if (job.host_of[rank] == host) lost.push_back(rank);
  }
  for (const Process* rank : ranks) {
    if (rank->host() == host) continue;
    require_blame(*rank, RDZV_PEER_FAILED, lost);
    // A job waits for a killed daemon to come back, and for a host to stand in for its root.
    require(rank->ended_at() <= silenced + 15s, *rank, "learn of it in time");
  }
  quitter.kill();
  cluster.nodes[host].start();
}

// As a supervisor would, until `end`.
void keep_restarting(Cluster& cluster, const Job& job, Rank rank, Duration delay, Time end) {
  cluster.launch(job, rank, delay).on_exit = [&cluster, &job, rank, end] {
    if (cluster.world.now() >= end || !cluster.world.chance(70)) return;
    keep_restarting(cluster, job, rank, cluster.world.up_to(5s), end);
  };
}

void anything_goes(Cluster& cluster) {
  World& world = cluster.world;
  const auto span = world.one_of<Duration>({20ms, 300ms, 5s, 30s});
  const Time end = world.now() + span;
  cluster.referee.pairwise_rounds_can_mix = true;
  std::vector<Job> jobs(1 + world.below(3));
  for (size_t slot = 0; slot < jobs.size(); slot++) {
    Job& job = jobs[slot] = cluster.draw_job(slot, world.chance(10));
    job.timeout = world.one_of<Duration>({10ms, 300ms, 3s, 25s});
    job.retries = !job.pairwise && world.chance(30);
    cluster.add_activities(job);
    const Duration start = world.up_to(span);
    for (Rank rank = 0; rank < job.size(); rank++) {
      keep_restarting(cluster, job, rank, start + world.up_to(span / 4), end);
    }
    if (!job.pairwise && world.chance(20)) {  // a second process that claims a rank
      cluster.launch(cluster.any_host(), cluster.script_for(job, world.below(job.size())), start);
    }
    for (uint64_t count = world.below(4); count > 0; count--) {
      world.after(start + world.up_to(span), [&] { cluster.cause_fault(15s); });
    }
  }
  cluster.ambush(1 + world.below(8), [&] { cluster.cause_fault(15s); });
  world.run_for(2 * span + 5s);
  cluster.ambush(0, {});
  world.run_for(20s);
  cluster.await_ranks();
  cluster.referee.pairwise_rounds_can_mix = false;
  // The kernel's retransmissions have backed off for as long as the cuts lasted.
  world.run_for(20s);
}

struct Scenario {
  const char* name;
  void (*play)(Cluster&);
};

constexpr Scenario kAnythingGoes{"anything goes", anything_goes};
constexpr Scenario kHiccups{"hiccups cost no job", hiccups_cost_no_job};
constexpr std::array kScenarios{
    kAnythingGoes,
    kAnythingGoes,
    kAnythingGoes,
    kHiccups,
    kHiccups,
    Scenario{"restarts in the first roll are invisible", restarts_in_the_first_roll_are_invisible},
    Scenario{"attempts never mix", attempts_never_mix},
    Scenario{"a timeout names exactly the missing", a_timeout_names_exactly_the_missing},
    Scenario{"a death is named within a second", a_death_is_named_within_a_second},
    Scenario{"a stopped daemon still forwards", a_stopped_daemon_still_forwards},
    Scenario{"a silent host is named", a_silent_host_is_named},
};

constexpr Scenario kRecoveries{"recoveries under any fault", recoveries_under_any_fault};
constexpr Scenario kShrinking{"survivors shrink", survivors_shrink};
constexpr std::array kLongJobs{
    kRecoveries,
    kRecoveries,
    kShrinking,
    kShrinking,
    Scenario{"newcomers replace the lost", newcomers_replace_the_lost},
    Scenario{"a partition makes at most one successor", a_partition_makes_one_successor},
    Scenario{"outages between calls are invisible", outages_between_calls_are_invisible},
    Scenario{"restarts while ranks wait are invisible", restarts_while_ranks_wait_are_invisible},
    Scenario{"a cancel ends a job and no other", a_cancel_ends_one_job},
    Scenario{"watchers learn every loss", watchers_learn_every_loss},
};

constexpr std::array kRules{
    Scenario{"a barrier passes for all who stay", a_barrier_passes_for_all_who_stay},
    Scenario{"no error blames a rank that only waited", no_error_blames_a_rank_that_only_waited},
    Scenario{"a loss is always reported", a_loss_is_always_reported},
    Scenario{"ranks in touch with a majority go on", ranks_in_touch_with_a_majority_go_on},
};

constexpr Scenario kElastic{"growth and evictions under any fault",
                            growth_and_evictions_under_any_fault};
constexpr std::array kElasticJobs{
    kElastic,
    kElastic,
    kElastic,
    Scenario{"newcomers are taken in", newcomers_are_taken_in},
    Scenario{"a former root sends newcomers on", a_former_root_sends_newcomers_on},
    Scenario{"hung ranks are evicted", hung_ranks_are_evicted},
    Scenario{"any number go on if the rest died", any_number_go_on_if_the_rest_died},
    Scenario{"one of two halves goes on", one_of_two_halves_goes_on},
    Scenario{"a late minority never goes on", a_late_minority_never_goes_on},
};

constexpr uint64_t kBlocks = 18;

Scenario plan_of(uint64_t seed) {
  const uint64_t block = seed / kScenarios.size() % kBlocks;
  if (block >= 14) return kElasticJobs[seed % kElasticJobs.size()];
  if (block < 4) return kRules[seed % kRules.size()];
  return block < 9 ? kScenarios[seed % kScenarios.size()] : kLongJobs[seed % kLongJobs.size()];
}

}  // namespace

const char* scenario_name(uint64_t seed) { return plan_of(seed).name; }

Outcome run_seed(uint64_t seed, bool tracing) {
  const Scenario scenario = plan_of(seed);
  const uint64_t cycle = seed / (kScenarios.size() * kBlocks);
  const Style style{.trees = cycle % 3 == 1, .warm = cycle % 2 == 1};
  Cluster cluster(seed, style, tracing);
  World& world = cluster.world;
  if (style.warm) cluster.warm_up();
  scenario.play(cluster);
  cluster.await_ranks();

  cluster.ambush(0, {});
  world.run_for(kSettle);
  world.trace("scenario", "the faults are over");
  const Ranks ranks = launch_jobs(cluster, world.one_of<Duration>({0us, 1s}));
  cluster.await_ranks();
  require_success(ranks);
  cluster.await_rest();

  Outcome outcome{world.steps(), cluster.referee.results(), 0, world.random()};
  for (const Process& process : cluster.processes) outcome.errors += process.error().has_value();
  return outcome;
}

}  // namespace rdzv::sim
