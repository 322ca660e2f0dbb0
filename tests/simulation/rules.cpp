#include "tests/simulation/rules.hpp"

#include <algorithm>

#include "tests/simulation/held_jobs.hpp"

namespace rdzv::sim {
namespace {

using Calls = std::vector<Operation>;

Ranks await_offspring(Cluster& cluster, const Ranks& ranks, Process* Process::*offspring) {
  Ranks found;
  for (const Process* rank : ranks) {
    const auto has_it = [&] { return rank->*offspring != nullptr; };
    require(cluster.world.run_until(has_it, 1min), *rank, "get its new job");
    found.push_back(rank->*offspring);
  }
  cluster.world.run_for(cluster.world.one_of<Duration>({1us, 100ms, 30s}));
  return found;
}

// Gives ranks that are placed as in `job`, and held before `calls`. They are in that job, or have
// made no call yet in a subgroup or a successor of it.
Ranks launch_before(Cluster& cluster, Job job, const Calls& calls) {
  const uint64_t kind = cluster.world.below(3);
  job.held_before = job.calls.size();
  if (kind == 0) {
    job.calls.insert(job.calls.end(), calls.begin(), calls.end());
    return launch_until_held(cluster, job);
  }
  if (kind == 1) {
    job.split = {.call = job.calls.size() - 1, .calls = calls, .held_before = 0};
    job.held_before.reset();
    return await_offspring(cluster, cluster.launch(job, 100ms), &Process::subgroup);
  }
  job.revise_for_successor = [calls, recovery = job.recovery, busy = job.longest_checkpoint,
                              &world = cluster.world](Script& script) {
    script.calls = calls;
    script.held_before = 0;
    script.recovery = recovery;
    if (busy > 0us && world.chance(40)) script.checkpoint = Duration(world.below(busy.count()));
  };
  job.recovery = Operation::kShrink;
  job.longest_checkpoint = 0us;
  job.calls.push_back(Operation::kBarrier);
  job.host_of.push_back(cluster.any_host());
  Ranks ranks = launch_until_held(cluster, job);
  ranks.back()->kill();
  ranks.pop_back();
  release(cluster, ranks, 100ms);
  return await_offspring(cluster, ranks, &Process::next);
}

void kill_all(const Ranks& ranks) {
  for (Process* rank : ranks) rank->kill();
}

}  // namespace

// One daemon goes down for a few seconds, just before or after the last rank arrives.
void a_barrier_passes_for_all_who_stay(Cluster& cluster) {
  World& world = cluster.world;
  const Job job = cluster.draw_shared_job();
  const HostId host = world.chance(30) ? cluster.any_host() : any_host_of(cluster, job);
  // Only the ranks can tell a root that has restarted that the barrier was passed.
  const bool all_stay = host == job.root || world.chance(40);
  Calls calls{Operation::kBarrier};
  if (all_stay) calls.push_back(Operation::kExchange);
  Ranks ranks = launch_before(cluster, job, calls);
  const auto enter = [all_stay](Process* rank) {
    rank->release();
    if (all_stay) rank->hold_before(rank->completed() + 1);
  };
  world.run_for(job.longest_pause);
  std::swap(ranks.back(), ranks[world.below(ranks.size())]);
  std::for_each(ranks.begin(), ranks.end() - 1, enter);
  world.run_for(world.one_of<Duration>({0us, kSettle}));
  const Duration hop = cluster.hop();
  world.after(3 * hop, [enter, last = ranks.back()] { enter(last); });
  const auto downtime = world.one_of<Duration>({1ms, 300ms, 2s, 3s});
  world.after(Duration(world.below(7 * hop.count())),
              [&cluster, host, downtime] { cluster.restart_daemon(host, downtime); });
  world.run_for(8s);
  release(cluster, ranks, 100ms);
  cluster.await_ranks();
  require_success(ranks);
}

// One rank hangs, dies or gives its call up. The others call, and may then ask for a successor
// again and again, so that each is between two attempts when another's deadline comes.
void no_error_blames_a_rank_that_only_waited(Cluster& cluster) {
  World& world = cluster.world;
  Job job = cluster.draw_shared_job();
  job.host_of.push_back(cluster.any_host());
  job.timeout = 5s;
  job.longest_pause = world.one_of<Duration>({0us, 10ms, 500ms});
  job.stays = true;
  if (world.chance(70)) job.recovery = world.one_of({Operation::kShrink, Operation::kReplace});
  const Ranks ranks =
      launch_before(cluster, job, {world.one_of({Operation::kExchange, Operation::kBarrier})});
  Ranks others = ranks;
  Process& culprit = *ranks[world.below(ranks.size())];
  std::erase(others, &culprit);
  world.run_for(job.longest_pause);
  const uint64_t manner = world.below(4);
  if (manner == 0) world.after(world.up_to(2 * job.timeout), [&culprit] { culprit.kill(); });
  if (manner == 1) {
    culprit.release();
    world.run_for(1us + world.up_to(1s));
    culprit.cancel();
    world.run_for(kSettle / 3);  // or its arrival might still complete the round
  }
  release(cluster, others, world.one_of<Duration>({0us, 1s}));
  world.run_for(1min);
  for (const Process* rank : others) {
    require(!rank->errors().empty(), *rank, "fail");
    for (const Error& error : rank->errors()) {
      if (error.ranks == RankSet{culprit.rank()}) continue;
      throw Violation(fmt::format("{} should blame rank {} alone, but got: {} [{}]", rank->title(),
                                  culprit.rank(), error.message, error.ranks.numbers()));
    }
  }
  kill_all(ranks);
}

// A rank dies, and perhaps a host, while no call is under way. Ranks begin to watch at any time.
void a_loss_is_always_reported(Cluster& cluster) {
  World& world = cluster.world;
  const Job job = cluster.draw_shared_job();
  const Ranks ranks = launch_before(cluster, job, {Operation::kExchange});
  const auto at_some_time = [&world](std::function<void()> step) {
    world.after(world.up_to(30s), std::move(step));
  };
  for (Process* rank : ranks) {
    if (world.chance(60)) at_some_time([rank] { rank->watch(); });
  }
  at_some_time([victim = ranks[world.below(ranks.size())]] { victim->kill(); });
  if (world.chance(25)) {
    cluster.cut_power(job.root, 3min);
  } else if (world.chance(50)) {
    at_some_time([&cluster, host = any_host_of(cluster, job)] { cluster.cut_power(host, 3min); });
  }
  if (world.chance(30)) {
    at_some_time([&cluster, host = any_host_of(cluster, job)] {
      cluster.restart_daemon(host, cluster.world.up_to(3s));
    });
  }
  world.run_for(2min);
  RankSet lost;
  for (const Process* rank : ranks) {
    if (rank->ended()) lost.append(rank->rank());
  }
  for (const Process* rank : ranks) {
    if (rank->ended() || rank->watcher() == nullptr) continue;
    const Losses& seen = rank->watcher()->losses();
    require(seen.all() == lost, *rank,
            fmt::format("learn of the loss of {}, not [{}]", lost.text(), seen.text()));
  }
  kill_all(ranks);
  let_faults_pass(cluster);
}

// Hosts with a minority of the ranks are cut off for a little longer than peer-timeout. They come
// back while some of the others are still busy before their shrink.
void ranks_in_touch_with_a_majority_go_on(Cluster& cluster) {
  World& world = cluster.world;
  Job job = cluster.draw_shared_job();
  for (HostId host = 0; host < cluster.hosts; host++) job.host_of.push_back(host);
  job.recovery = Operation::kShrink;
  job.longest_checkpoint = 20s;
  const Ranks ranks = launch_before(cluster, job, {Operation::kExchange});
  std::vector<HostId> side;
  size_t cut_off = 0;
  for (const HostId host : {any_host_of(cluster, job), cluster.any_host()}) {
    const size_t more = std::ranges::count(job.host_of, host);
    if (2 * (cut_off + more) >= job.size() || std::ranges::count(side, host) != 0) continue;
    side.push_back(host);
    cut_off += more;
    if (world.chance(70)) break;
  }
  if (!side.empty()) cluster.partition(side, 9s + Duration(world.below(Duration(15s).count())));
  release(cluster, ranks, world.one_of<Duration>({0us, 100ms, 2s}));
  let_faults_pass(cluster);
  for (Process* rank : ranks) {
    if (std::ranges::count(side, rank->host()) == 0) require_success({&latest(*rank)});
  }
}

}  // namespace rdzv::sim
