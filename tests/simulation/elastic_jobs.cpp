#include "tests/simulation/elastic_jobs.hpp"

#include <algorithm>

#include "tests/simulation/held_jobs.hpp"

namespace rdzv::sim {
namespace {

constexpr Intake kWhoeverWaits{0, RDZV_ANY_NUMBER};

// It is held after its first calls, and then makes this one.
Job draw_job_before(Cluster& cluster, Operation call) {
  Job job = cluster.draw_shared_job();
  job.held_before = job.calls.size();
  job.calls.push_back(call);
  return job;
}

void only_exchange(Script& script) { script.calls = {Operation::kExchange}; }

Script script_of_newcomer(Cluster& cluster, const Job& job) {
  Script script = cluster.script_for(job, 0);
  script.enters = script.takes_any_rank = true;
  script.held_before.reset();
  return script;
}

void restart_some_daemons(Cluster& cluster, const Job& job) {
  for (uint64_t count = cluster.world.below(3); count > 0; count--) {
    cluster.restart_daemon(any_host_of(cluster, job), cluster.world.up_to(3s));
  }
  cluster.world.run_for(5s + kSettle);
}

void require_all_go_on(const Ranks& ranks, uint32_t size) {
  for (Process* rank : ranks) {
    require_success({&latest(*rank)});
    require(latest(*rank).size() == size, *rank, fmt::format("end in a job of {}", size));
  }
}

// Takes that many at random.
Ranks take_some(World& world, Ranks& ranks, size_t count) {
  Ranks taken;
  for (; count > 0; count--) {
    const auto at = ranks.begin() + static_cast<ptrdiff_t>(world.below(ranks.size()));
    taken.push_back(*at);
    ranks.erase(at);
  }
  return taken;
}

// Half of the ranks are on the hosts of the side that this gives, and half on the others.
std::vector<HostId> place_in_halves(Cluster& cluster, Job& job) {
  World& world = cluster.world;
  const HostId border = 1 + world.below(cluster.hosts - 1);
  job.host_of.clear();
  for (uint64_t pairs = 1 + world.below(4); pairs > 0; pairs--) {
    job.host_of.push_back(world.below(border));
    job.host_of.push_back(border + world.below(cluster.hosts - border));
  }
  std::swap(job.host_of[0], job.host_of[world.below(job.size())]);
  std::vector<HostId> side;
  for (HostId host = 0; host < cluster.hosts; host++) {
    if ((host < border) == (job.host_of[0] < border)) side.push_back(host);
  }
  return side;
}

bool is_on(const std::vector<HostId>& side, const Process* rank) {
  return std::ranges::count(side, rank->host()) != 0;
}

}  // namespace

// Some have timed out or cancelled before, and daemons restart while they wait.
void newcomers_are_taken_in(Cluster& cluster) {
  World& world = cluster.world;
  Job job = draw_job_before(cluster, Operation::kGrow);
  const auto count = static_cast<uint32_t>(world.below(4));
  const bool come_late = world.chance(40);
  job.intake = {come_late ? count : 0, RDZV_ANY_NUMBER};
  job.revise_for_successor = only_exchange;
  Ranks ranks = launch_until_held(cluster, job);
  Script script = script_of_newcomer(cluster, job);
  only_exchange(script);
  for (uint64_t quitters = world.below(3); quitters > 0; quitters--) {
    Script impatient = script;
    impatient.timeout = 1s;
    Process& quitter = cluster.launch(cluster.any_host(), impatient, 0us);
    if (world.chance(50)) world.after(world.up_to(1s), [&quitter] { quitter.cancel(); });
  }
  world.run_for(kSettle);
  if (come_late) release(cluster, ranks, 100ms);
  const Ranks founders = ranks;
  for (uint32_t index = 0; index < count; index++) {
    if (come_late && index + 1 == count) restart_some_daemons(cluster, job);
    ranks.push_back(&cluster.launch(cluster.any_host(), script, 0us));
    world.run_for(kSettle);
  }
  if (!come_late) restart_some_daemons(cluster, job);
  release(cluster, founders, world.one_of<Duration>({0us, 1s}));
  cluster.await_ranks();
  require_all_go_on(ranks, job.size() + count);
  for (Rank rank = 0; rank < ranks.size(); rank++) {
    require(latest(*ranks[rank]).rank() == rank, *ranks[rank], fmt::format("be rank {}", rank));
  }
  require((count == 0) == (ranks[0]->next == nullptr), *ranks[0],
          "have a successor only if it grew");
}

void a_former_root_sends_newcomers_on(Cluster& cluster) {
  World& world = cluster.world;
  if (cluster.hosts == 1) return;
  Job job = draw_job_before(cluster, Operation::kExchange);
  job.host_of.push_back(job.root);
  while (2 * std::ranges::count(job.host_of, job.root) >= job.size()) {
    job.host_of.push_back(cluster.any_host());
    if (job.host_of.back() == job.root) job.host_of.pop_back();
  }
  job.recovery = Operation::kShrink;
  job.timeout = 3min;
  job.intake = {1, 1};
  job.revise_for_successor = [](Script& script) {
    script.calls = {Operation::kBarrier, Operation::kGrow};
    script.revise_for_successor = only_exchange;
  };
  Ranks ranks = launch_until_held(cluster, job);
  std::erase_if(ranks, [&](const Process* rank) { return rank->host() == job.root; });
  const Duration outage = 25s + world.up_to(1min);
  cluster.cut_power(job.root, outage);
  release(cluster, ranks, 100ms);
  Script script = script_of_newcomer(cluster, job);
  only_exchange(script);
  const HostId host = world.chance(60) ? job.root : cluster.any_host();
  ranks.push_back(
      &cluster.launch(host, script, host == job.root ? outage + 1s : world.up_to(2min)));
  let_faults_pass(cluster);
  require_all_go_on(ranks, ranks.size());
}

// By the others' shrink, or from outside. They wake at any time.
void hung_ranks_are_evicted(Cluster& cluster) {
  World& world = cluster.world;
  Job job = draw_job_before(cluster, world.one_of({Operation::kExchange, Operation::kBarrier}));
  const bool from_outside = world.chance(40);
  job.timeout = from_outside ? 30s : 5s;
  job.longest_pause = std::min<Duration>(job.longest_pause, 10ms);
  job.recovery = Operation::kShrink;
  job.evicts = !from_outside;
  job.watches = world.chance(30);
  Ranks ranks = launch_until_held(cluster, job);
  const bool restarts = world.chance(30);
  if (restarts) restart_some_daemons(cluster, job);
  // A rank that is not connected cannot be told, and so still counts.
  const size_t most = restarts ? (job.size() - 1) / 2 : job.size() / 2;
  const Ranks hung = take_some(world, ranks, most == 0 ? 0 : 1 + world.below(most));
  release(cluster, ranks, 100ms);
  std::vector<Rank> numbers;
  for (const Process* rank : hung) numbers.push_back(rank->rank());
  world.run_for(kSettle);
  if (from_outside && !hung.empty()) {
    cluster.cancel_job(any_host_of(cluster, job), ranks[0]->script(), numbers);
  }
  world.run_for(from_outside ? kSettle : 2 * job.timeout + kSettle);
  if (world.chance(30)) world.run_for(world.up_to(15min));
  release(cluster, hung, 1s);
  let_faults_pass(cluster);
  require_all_go_on(ranks, ranks.size());
  for (const Process* rank : hung) require_blame(*rank, RDZV_EVICTED, {rank->rank()});
}

// Daemons may have restarted, or be down as the ranks die, and their pids may be taken.
void any_number_go_on_if_the_rest_died(Cluster& cluster) {
  World& world = cluster.world;
  Job job = draw_job_before(cluster, Operation::kExchange);
  job.recovery = Operation::kShrink;
  Ranks ranks = launch_until_held(cluster, job);
  if (world.chance(50)) restart_some_daemons(cluster, job);
  std::vector<std::pair<HostId, uint32_t>> taken;
  for (Process* victim : take_some(world, ranks, 1 + world.below(job.size() - 1))) {
    Node& node = cluster.nodes[victim->host()];
    const bool unseen = world.chance(30);
    if (unseen) node.kill();
    victim->kill();
    if (!unseen) continue;
    node.start_process(taken.emplace_back(victim->host(), victim->script().pid).second);
    world.after(world.up_to(3s), [&node] { node.start(); });
  }
  release(cluster, ranks, world.one_of<Duration>({0us, 2s}));
  let_faults_pass(cluster);
  require_all_go_on(ranks, ranks.size());
  for (const auto& [host, pid] : taken) cluster.nodes[host].end_process(pid);
}

void one_of_two_halves_goes_on(Cluster& cluster) {
  if (cluster.hosts == 1) return;
  Job job = draw_job_before(cluster, Operation::kExchange);
  job.recovery = Operation::kShrink;
  job.evicts = cluster.world.chance(30);
  const std::vector<HostId> side = place_in_halves(cluster, job);
  const Ranks ranks = launch_until_held(cluster, job);
  cluster.partition(side, 10min);
  release(cluster, ranks, cluster.world.one_of<Duration>({0us, 2s}));
  let_faults_pass(cluster);
  for (Process* rank : ranks) {
    if (is_on(side, rank)) require_all_go_on({rank}, job.size() / 2);
    require(is_on(side, rank) || rank->next == nullptr, *rank, "have no successor");
  }
  cluster.world.run_for(10min);
}

// The others have gone on and finished by the time that it is back, and every daemon may have
// forgotten their successor. That they are gone is then all that it can learn.
void a_late_minority_never_goes_on(Cluster& cluster) {
  World& world = cluster.world;
  if (cluster.hosts == 1) return;
  Job job = draw_job_before(cluster, Operation::kExchange);
  job.recovery = Operation::kShrink;
  job.timeout = 25s;
  const std::vector<HostId> side = place_in_halves(cluster, job);
  for (uint64_t more = world.below(3); more > 0; more--) job.host_of.push_back(side[0]);
  Ranks late = launch_until_held(cluster, job);
  Ranks others = late;
  std::erase_if(late, [&](const Process* rank) { return is_on(side, rank); });
  std::erase_if(others, [&](const Process* rank) { return !is_on(side, rank); });
  const Duration apart = 40s + world.up_to(3min);
  cluster.partition(side, apart);
  release(cluster, others, 100ms);
  world.run_for(apart);
  require_all_go_on(others, others.size());
  if (world.chance(50)) restart_some_daemons(cluster, job);
  release(cluster, late, 100ms);
  let_faults_pass(cluster);
}

void growth_and_evictions_under_any_fault(Cluster& cluster) {
  World& world = cluster.world;
  Job job = draw_job_before(cluster, Operation::kGrow);
  job.calls.push_back(world.one_of({Operation::kExchange, Operation::kGrow}));
  job.intake = world.chance(70) ? kWhoeverWaits : Intake{0, 1};
  job.timeout = world.one_of<Duration>({3s, 25s});
  job.longest_pause = std::min<Duration>(job.longest_pause, 500ms);
  job.recovery = Operation::kShrink;
  job.evicts = world.chance(50);
  job.watches = world.chance(30);
  Ranks ranks = launch_until_held(cluster, job);
  const auto span = world.one_of<Duration>({100ms, 300ms, 5s, 30s});
  for (uint64_t count = 1 + world.below(4); count > 0; count--) {
    cluster.launch(cluster.any_host(), script_of_newcomer(cluster, job), world.up_to(span));
  }
  const auto fault = [&cluster, script = ranks[0]->script(), size = job.size()] {
    if (cluster.world.chance(80)) return cluster.cause_fault(15s);
    cluster.cancel_job(cluster.any_host(), script, {static_cast<Rank>(cluster.world.below(size))});
  };
  if (world.chance(30)) release(cluster, take_some(world, ranks, 1), 2min);
  release(cluster, ranks, span);
  for (uint64_t count = world.below(5); count > 0; count--) world.after(world.up_to(span), fault);
  // While the proposal and the commitments are under way.
  if (world.run_until([&] { return std::ranges::any_of(ranks, &Process::has_committed); }, span)) {
    for (uint64_t count = world.below(4); count > 0; count--) world.after(world.up_to(10ms), fault);
    if (world.chance(30)) cluster.restart_daemon(job.root, world.up_to(15s));
    if (world.chance(30))
      cluster.partition({any_host_of(cluster, job), job.root}, world.up_to(60s));
  }
  let_faults_pass(cluster);
}

}  // namespace rdzv::sim
