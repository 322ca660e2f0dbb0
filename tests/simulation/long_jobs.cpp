#include "tests/simulation/long_jobs.hpp"

#include <algorithm>

#include "tests/simulation/held_jobs.hpp"

namespace rdzv::sim {
namespace {

// It is held after at least one call, and has at least one more to make.
Job draw_long_job(Cluster& cluster, std::optional<Operation> recovery = {}) {
  Job job = cluster.draw_shared_job();
  if (recovery) job.host_of.push_back(cluster.any_host());
  job.held_before = 1 + cluster.world.below(job.calls.size());
  job.calls.push_back(Operation::kExchange);
  job.recovery = recovery;
  return job;
}

// Each is over when this returns.
void cause_outages(Cluster& cluster, const Job& job) {
  World& world = cluster.world;
  const Duration span = world.one_of<Duration>({100ms, 5s, 15s, 3min});
  for (uint64_t count = 1 + world.below(5); count > 0; count--) {
    world.after(world.up_to(span), [&cluster, span, host = any_host_of(cluster, job)] {
      const Duration length(cluster.world.below(span.count()));
      const uint64_t manner = cluster.world.below(4);
      if (manner == 0) return cluster.nodes[host].pause(length);
      if (manner == 1) return cluster.partition({host}, length);
      cluster.restart_daemon(host, length);
    });
  }
  world.run_for(2 * span + 2s);
}

// Ends the ranks of a host, or single ones, as long as more than half remain. Gives their numbers.
std::vector<Rank> lose_a_minority(Cluster& cluster, const Job& job, const Ranks& ranks,
                                  Duration within, bool whole_host) {
  World& world = cluster.world;
  const HostId host = any_host_of(cluster, job);
  std::vector<Rank> lost;
  for (Rank rank = 0; whole_host && rank < job.size(); rank++) {
    if (job.host_of[rank] == host) lost.push_back(rank);
  }
  if (whole_host && 2 * lost.size() < job.size() && (!lost.empty() || job.size() > 2)) {
    cluster.cut_power(host, 3min);
  } else {
    lost.clear();
  }
  for (uint64_t count = 1 + world.below(3); count > 0; count--) {
    const Rank rank = world.below(job.size());
    if (2 * (lost.size() + 1) >= job.size() || std::ranges::count(lost, rank) != 0) continue;
    // The first is lost at once, so that the job cannot end well before that.
    world.after(lost.empty() ? 0us : world.up_to(within),
                [victim = ranks[rank]] { latest(*victim).kill(); });
    lost.push_back(rank);
  }
  return lost;
}

}  // namespace

void outages_between_calls_are_invisible(Cluster& cluster) {
  const Job job = draw_long_job(cluster);
  const Ranks ranks = launch_until_held(cluster, job);
  cause_outages(cluster, job);
  release(cluster, ranks, cluster.world.one_of<Duration>({0us, 1s, 30s}));
  cluster.await_ranks();
  require_success(ranks);
}

void restarts_while_ranks_wait_are_invisible(Cluster& cluster) {
  World& world = cluster.world;
  const Job job = draw_long_job(cluster);
  Ranks ranks = launch_until_held(cluster, job);
  std::swap(ranks.back(), ranks[world.below(ranks.size())]);
  release(cluster, {ranks.begin(), ranks.end() - 1}, 1s);
  if (cluster.style.warm) world.run_for(kSettle);
  for (uint64_t count = (cluster.style.warm ? 0 : 1) + world.below(3); count > 0; count--) {
    world.run_for(world.up_to(2s));
    const Duration downtime = world.up_to(5s);
    for (uint64_t together = 1 + world.below(3); together > 0; together--) {
      cluster.restart_daemon(any_host_of(cluster, job), downtime);
    }
    world.run_for(downtime + 2s + kSettle);
  }
  if (cluster.style.warm) {  // the last rank comes before the root has given a dead daemon up
    Node& node = cluster.nodes[any_host_of(cluster, job)];
    node.kill();
    world.after(300ms + world.up_to(2s), [&node] { node.start(); });
    world.run_for(300ms);
  }
  ranks.back()->release();
  cluster.await_ranks();
  require_success(ranks);
}

void watchers_learn_every_loss(Cluster& cluster) {
  World& world = cluster.world;
  Job job = draw_long_job(cluster);
  job.calls.resize(job.held_before.value());
  const Ranks ranks = launch_until_held(cluster, job);
  const bool calm = world.chance(50);
  if (!calm) cause_outages(cluster, job);

  const HostId dead_host = world.chance(30) ? any_host_of(cluster, job) : cluster.hosts;
  Losses expected;
  for (Process* rank : ranks) {
    const uint64_t fate = world.below(6);
    if (rank->host() == dead_host) {
      expected.host_lost.append(rank->rank());
    } else if (fate == 0) {
      expected.died.append(rank->rank());
    } else if (fate == 1) {
      expected.left.append(rank->rank());
    } else if (fate < 5) {
      rank->watch();
    }
  }
  world.run_for(world.up_to(20s));
  if (dead_host != cluster.hosts) cluster.cut_power(dead_host, 3min);
  for (const Rank rank : expected.died.list()) ranks[rank]->kill();
  for (const Rank rank : expected.left.list()) ranks[rank]->release();
  world.run_for(dead_host != cluster.hosts ? 25s : calm ? 1s : 5s);
  for (const Process* rank : ranks) {
    if (rank->watcher() == nullptr) continue;
    // Only a daemon that saw a rank go can know that it left.
    const Losses& seen = rank->watcher()->losses();
    const bool exact = calm && dead_host != job.root;
    require(exact ? seen == expected
                  : seen.all() == expected.all() && seen.host_lost == expected.host_lost,
            *rank, fmt::format("learn [{}], not [{}]", expected.text(), seen.text()));
  }
  for (Process* rank : ranks) rank->kill();
  let_faults_pass(cluster);
}

void a_cancel_ends_one_job(Cluster& cluster) {
  World& world = cluster.world;
  Job job = draw_long_job(cluster);
  if (world.chance(50)) job.recovery = Operation::kShrink;
  Job twin = cluster.draw_job(1, false);
  twin.step.clear();
  twin.digest.assign(kDigestLength, 'b');
  twin.held_before = twin.calls.size();
  twin.calls.push_back(Operation::kExchange);
  const Ranks ranks = launch_until_held(cluster, job);
  const Ranks others = launch_until_held(cluster, twin);
  if (world.chance(50)) cause_outages(cluster, job);
  world.run_for(kSettle);
  release(cluster, {ranks.begin() + 1 + std::ssize(ranks) / 3, ranks.end()}, 100ms);
  world.run_for(world.up_to(kSettle));
  cluster.cancel_job(any_host_of(cluster, job), ranks[0]->script());
  world.run_for(kSettle);
  if (world.chance(50)) cause_outages(cluster, job);
  if (world.chance(20)) world.run_for(15min);
  release(cluster, ranks, 100ms);
  release(cluster, others, 100ms);
  cluster.await_ranks();
  for (const Process* rank : ranks) require_blame(*rank, RDZV_CANCELLED, {});
  require_success(others);
}

void survivors_shrink(Cluster& cluster) {
  World& world = cluster.world;
  const Job job = draw_long_job(cluster, Operation::kShrink);
  const Ranks ranks = launch_until_held(cluster, job);
  if (world.chance(30)) cause_outages(cluster, job);
  const Duration within = world.one_of<Duration>({0us, 200ms, 3s, 15s});
  const std::vector<Rank> lost = lose_a_minority(cluster, job, ranks, within, world.chance(50));
  release(cluster, ranks, world.one_of<Duration>({0us, 100ms, 2s}));
  let_faults_pass(cluster);
  for (Process* rank : ranks) {
    if (std::ranges::count(lost, rank->rank()) == 0) require_success({&latest(*rank)});
  }
}

void newcomers_replace_the_lost(Cluster& cluster) {
  World& world = cluster.world;
  const Job job = draw_long_job(cluster, Operation::kReplace);
  Ranks ranks = launch_until_held(cluster, job);
  if (world.chance(30)) cause_outages(cluster, job);
  const std::vector<Rank> lost = lose_a_minority(cluster, job, ranks, 0us, false);
  release(cluster, ranks, world.one_of<Duration>({0us, 100ms, 2s}));
  for (const Rank rank : lost) {
    Script script = cluster.script_for(job, rank);
    script.enters = true;
    ranks[rank] = &cluster.launch(cluster.any_host(), script, world.up_to(10s));
  }
  let_faults_pass(cluster);
  for (Process* rank : ranks) {
    require_success({&latest(*rank)});
    require(latest(*rank).rank() == rank->rank(), *rank, "keep its rank");
  }
}

void a_partition_makes_one_successor(Cluster& cluster) {
  World& world = cluster.world;
  const Job job = draw_long_job(cluster, Operation::kShrink);
  const Ranks ranks = launch_until_held(cluster, job);
  std::vector<HostId> side{cluster.any_host()};
  for (HostId host = 0; host < cluster.hosts; host++) {
    if (host != side[0] && world.chance(35)) side.push_back(host);
  }
  const auto is_inside = [&](const Process* rank) {
    return std::ranges::count(side, rank->host()) != 0;
  };
  const size_t inside = std::ranges::count_if(ranks, is_inside);
  const bool heals = world.chance(50);
  cluster.partition(side, heals ? 8s + world.up_to(20s) : 10min);
  release(cluster, ranks, world.one_of<Duration>({0us, 100ms, 2s}));
  let_faults_pass(cluster);
  if (heals) return;
  for (Process* rank : ranks) {
    const size_t company = is_inside(rank) ? inside : ranks.size() - inside;
    if (2 * company + (is_inside(rank) == is_inside(ranks[0]) ? 1 : 0) > ranks.size()) {
      require_success({&latest(*rank)});
    } else {
      require(rank->next == nullptr, *rank, "have no successor");
    }
  }
  world.run_for(10min);
}

void recoveries_under_any_fault(Cluster& cluster) {
  World& world = cluster.world;
  Job job = draw_long_job(
      cluster, world.one_of({Operation::kShrink, Operation::kShrink, Operation::kReplace}));
  job.timeout = world.one_of<Duration>({3s, 3s, 25s, 25s});
  job.longest_pause = std::min<Duration>(job.longest_pause, 500ms);
  cluster.add_activities(job);
  const Ranks ranks = launch_until_held(cluster, job);
  const auto span = world.one_of<Duration>({100ms, 300ms, 5s, 30s});
  const auto fault = [&cluster] { cluster.cause_fault(15s); };
  for (const Rank rank : lose_a_minority(cluster, job, ranks, span, false)) {
    for (uint64_t count = world.below(3); job.recovery == Operation::kReplace && count > 0;
         count--) {
      Script script = cluster.script_for(job, rank);
      script.enters = true;
      cluster.launch(cluster.any_host(), script, world.up_to(span));
    }
  }
  release(cluster, ranks, world.up_to(span));
  for (uint64_t count = world.below(6); count > 0; count--) world.after(world.up_to(span), fault);
  // While the proposal and the commitments are under way.
  if (world.run_until([&] { return std::ranges::any_of(ranks, &Process::has_committed); }, span)) {
    for (uint64_t count = world.below(4); count > 0; count--) world.after(world.up_to(10ms), fault);
    const HostId host = any_host_of(cluster, job);
    if (world.chance(30)) cluster.restart_daemon(job.root, world.up_to(15s));
    if (world.chance(30)) cluster.partition({host, job.root}, world.up_to(60s));
  }
  let_faults_pass(cluster);
}

}  // namespace rdzv::sim
