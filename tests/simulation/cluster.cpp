#include "tests/simulation/cluster.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "tests/simulation/expectations.hpp"

namespace rdzv::sim {

Cluster::Cluster(uint64_t seed, Style manner, bool tracing)
    : style(manner),
      world(seed, tracing),
      hosts(style.trees        ? 5 + world.below(10)
            : world.chance(90) ? 2 + world.below(5)
                               : 1 + world.below(18)),
      network(world, hosts),
      referee(world) {
  network.weather = {.latency = 20us + world.up_to(2ms),
                     .jitter = world.one_of<Duration>({0us, 200us, 5ms, 30ms}),
                     .local_jitter = world.one_of<Duration>({0us, 100us, 3ms}),
                     .split_percent = world.one_of({0U, 0U, 20U})};
  Settings settings;
  settings.radix = world.one_of({2, 2, 3, 4, 16});
  settings.idle_timeout = world.one_of<Duration>({300ms, 3s, 5min, 5min});
  settings.relay_limit = world.one_of<uint64_t>({0, 0, 500, 1 << 20});
  if (style.warm) settings.relay_limit = Settings().relay_limit;
  const uint32_t fan_out = style.trees ? 2 + world.below(2) : Self().fan_out;
  if (style.warm && !style.trees) usual_root_ = world.below(hosts);
  for (HostId host = 0; host < hosts; host++) {
    Node& node = nodes.emplace_back(world, network, host, settings);
    node.fan_out = fan_out;
    if (world.chance(20)) node.other_interfaces.push_back(Network::shared_address());
    if (world.chance(10)) node.other_interfaces.push_back(Network::dead_address());
    node.start();
  }
}

void Cluster::warm_up() {
  world.run_for(1s);
  Job job{"warm-up", 1000, false, usual_root_, {}, {Operation::kExchange}};
  job.knows_placement = style.trees;
  for (HostId host = 0; host < hosts; host++) job.host_of.push_back(host);
  const Ranks ranks = launch(job, 0us);
  await_ranks();
  require_success(ranks);
}

Job Cluster::draw_job(size_t slot, bool pairwise) {
  Job job{fmt::format("job{}", slot / 2), 1000, pairwise, any_host()};
  const bool is_twin = slot % 2 == 1;
  if (difference_ == Difference::kUser) job.uid += is_twin ? 1 : 0;
  if (pairwise) {
    job.name = fmt::format("ports{}", next_port_ += 100);
  } else {
    if (difference_ == Difference::kSecret && (is_twin || world.chance(50))) {
      job.digest.assign(kDigestLength, is_twin ? 'b' : 'a');
    }
    if (difference_ == Difference::kStep && (is_twin || world.chance(50))) {
      job.step = is_twin ? "mr" : "qp";
    }
    job.labels = world.chance(30);
  }
  job.host_of.resize(1 + world.below(pairwise ? 5 : 2 * hosts));
  for (HostId& host : job.host_of) host = any_host();
  job.calls = draw_calls(pairwise);
  job.longest_pause = world.one_of<Duration>({0us, 10ms, 2s});
  job.knows_placement = world.chance(30) || style.trees;
  if ((style.trees || style.warm) && world.chance(80)) job.root = usual_root_;
  return job;
}

std::vector<Operation> Cluster::draw_calls(bool pairwise) {
  std::vector<Operation> calls(1 + world.below(4));
  for (Operation& call : calls) {
    if (!pairwise && world.chance(50)) call = world.one_of({Operation::kEach, Operation::kBarrier});
  }
  return calls;
}

void Cluster::add_activities(Job& job) {
  if (job.pairwise) return;
  job.watches = world.chance(30);
  if (!world.chance(35)) return;
  job.split = {world.below(job.calls.size()), static_cast<uint32_t>(1 + world.below(3)),
               world.chance(50), draw_calls(false)};
}

Job Cluster::draw_shared_job() {
  Job job = draw_job(0, false);
  job.host_of.push_back(any_host());
  return job;
}

Script Cluster::script_for(const Job& job, Rank rank) {
  Script script{job.uid, {}, job.calls, job.timeout, job.longest_pause};
  if (job.pairwise) {
    PairwiseRank member{job.name, rank};
    auto port = static_cast<uint16_t>(std::stoi(job.name.substr(job.name.find('s') + 1)));
    for (const HostId host : job.host_of) member.hosts.push_back({Network::name_of(host), port++});
    script.member = std::move(member);
    return script;
  }
  script.recovery = job.recovery;
  script.held_before = job.held_before;
  script.digest = job.digest;
  script.step = job.step;
  script.labels = job.labels;
  script.retries = job.retries;
  script.watches = job.watches && world.chance(60);
  script.stays = job.stays;
  script.evicts = job.evicts;
  script.intake = job.intake;
  referee.expects_evictions = referee.expects_evictions || job.evicts;
  script.split = job.split;
  if (job.longest_checkpoint > 0us && world.chance(40)) {
    script.checkpoint = Duration(world.below(job.longest_checkpoint.count()));
  }
  script.revise_for_successor = job.revise_for_successor;
  const std::string root =
      world.one_of({Network::name_of(job.root), Network::name_of(job.root),
                    Network::name_of(job.root) + ".example", Network::address_of(job.root).host()});
  MeshRank member{job.name, rank, job.size(), {root}};
  if (job.knows_placement) {
    member.placement = list_for(job);
    script.local_size = std::count(job.host_of.begin(), job.host_of.end(), job.host_of[rank]);
  }
  script.member = std::move(member);
  return script;
}

// In a tree, some ranks are given a list that is out of order, or has a host that does not exist.
Placement Cluster::list_for(const Job& job) {
  Placement list{{}, {job.host_of.begin(), job.host_of.end()}};
  for (HostId host = 0; host < hosts; host++) list.hosts.push_back({Network::name_of(host)});
  if (!style.trees || !world.chance(15)) return list;
  const HostId wrong = any_host();
  std::swap(list.hosts[wrong], list.hosts[any_host()]);
  if (world.chance(50))
    list.hosts[wrong] = {world.chance(50) ? "node99" : Network::dead_address().host()};
  if (world.chance(50)) list.host_of.clear();
  return list;
}

Process& Cluster::launch(HostId host, Script script, Duration delay) {
  return adopt(
      processes.emplace_back(world, network, nodes[host], host, referee, std::move(script)), delay);
}

Process& Cluster::adopt(Process& process, Duration delay) {
  process.offspring = [this](Script script, const Process& parent,
                             std::shared_ptr<const Place> place) -> Process& {
    const HostId host = parent.host();
    return adopt(processes.emplace_back(world, network, nodes[host], host, referee,
                                        std::move(script), &parent, std::move(place)),
                 0us);
  };
  world.after(delay, [&process] { process.start(); });
  return process;
}

Process& Cluster::launch(const Job& job, Rank rank, Duration delay) {
  return launch(job.host_of[rank], script_for(job, rank), delay);
}

std::vector<Process*> Cluster::launch(const Job& job, Duration spread) {
  std::vector<Process*> ranks(job.size());
  for (Rank rank = 0; rank < job.size(); rank++) {
    ranks[rank] = &launch(job, rank, world.up_to(spread));
  }
  return ranks;
}

void Cluster::cause_hiccup() {
  const uint64_t choice = world.below(10);
  const HostId host = any_host();
  if (choice == 0) return nodes[host].pause(world.up_to(1s));
  if (choice == 1) return partition({host}, world.up_to(1s));
  if (choice == 2) {
    nodes[host].names_fail_until = world.now() + world.up_to(2s);
    return;
  }
  End* link = network.pick_link();
  if (link == nullptr) return;
  world.trace("fault", fmt::format("a link from node{} to node{} is {}", link->host,
                                   link->peer->host, choice == 3 ? "swallowed" : "reset"));
  choice == 3 ? Network::swallow(*link) : network.reset(*link);
}

void Cluster::cause_fault(Duration longest) {
  const HostId host = any_host();
  const Duration span =
      world.chance(50) ? world.up_to(longest) : Duration(world.below(longest.count()));
  Process& process = processes[processes.size() - 1 - world.below(processes.size())];
  switch (world.below(11)) {
    case 0: return process.kill();
    case 1: return process.cancel();
    case 2:
    case 3: return restart_daemon(host, span);
    case 4: return cut_power(host, span);
    case 5: return nodes[host].pause(span);
    case 6: return partition({host, any_host()}, span);
    case 7: {
      const HostId other = any_host();
      world.trace("fault", fmt::format("node{} and node{} are cut apart", host, other));
      network.cut(host, other);
      return world.after(span, [this, host, other] { network.heal(host, other); });
    }
    case 8:
      if (!process.pairwise() && world.chance(30)) return cancel_job(host, process.script());
      return process.cancel();
    default: return cause_hiccup();
  }
}

Duration Cluster::hop() const {
  const Network::Weather& weather = network.weather;
  return weather.latency + weather.jitter / 4 + weather.local_jitter / 4;
}

void Cluster::ambush(uint64_t count, std::function<void()> fault) {
  referee.after_call = [this, count, fault = std::move(fault)]() mutable {
    if (count == 0 || world.below(2 * hosts) != 0) return;
    count--;
    world.after(Duration(world.below(12 * hop().count())), fault);
  };
}

void Cluster::cancel_job(HostId host, const Script& script, const RankSet& ranks) {
  referee.expects_evictions = referee.expects_evictions || !ranks.empty();
  const std::string& name = std::get<MeshRank>(script.member).job;
  world.trace("fault", fmt::format("{} [{}] is cancelled on node{}", name, ranks.numbers(), host));
  ClientLink& link = commands_.emplace_back(world, network, nodes[host], script.uid, 0, [] {});
  if (link.try_connect() != 0) return;
  link.queue(local::Cancel{name_with_secret(name, script.digest), script.uid, "", ranks});
  link.flush();
  world.after(1s, [&link] { link.close(); });
}

void Cluster::restart_daemon(HostId host, Duration downtime) {
  Node& node = nodes[host];
  const uint64_t manner = world.below(3);
  manner == 0 ? node.stop() : manner == 1 ? node.kill_in_next_turn() : node.kill();
  world.after(manner == 2 ? downtime : downtime + 2s, [&node] {
    node.kill();
    node.start();
  });
}

void Cluster::cut_power(HostId host, Duration span) {
  if (!network.powered(host)) return;
  world.trace("fault", fmt::format("node{} loses power for {}", host, format_duration(span)));
  network.power_off(host);
  nodes[host].kill();
  for (size_t i = processes.size(); i-- > 0;) {  // an exit may add one
    if (processes[i].host() == host && processes[i].called_at() != Time()) processes[i].kill();
  }
  world.after(span, [this, host] {
    network.power_on(host);
    nodes[host].start();
  });
}

void Cluster::partition(const std::vector<HostId>& side, Duration span) {
  world.trace("fault", fmt::format("node{} and node{} are cut off for {}", side.front(),
                                   side.back(), format_duration(span)));
  for (HostId other = 0; other < hosts; other++) {
    if (std::count(side.begin(), side.end(), other) != 0) continue;
    for (const HostId host : side) {
      network.cut(host, other);
      world.after(span, [this, host, other] { network.heal(host, other); });
    }
  }
}

void Cluster::await_ranks() {
  size_t first = 0;
  const auto all_ended = [&] {
    while (first < processes.size() && processes[first].ended()) first++;
    return first == processes.size();
  };
  if (!world.run_until(all_ended, 20min)) throw Violation(processes[first].title() + " never ends");
}

void Cluster::await_rest() {
  const bool rests = world.run_until([this] { return world.idle(); }, 60min);
  for (HostId host = 0; host < hosts; host++) {
    const Metrics held = metrics_of(nodes[host]);
    if (held.clients == 1 && held.jobs == 0 && held.links == 0 && held.payload_memory == 0 &&
        held.history_memory == 0 && !nodes[host].has_deadline()) {
      continue;
    }
    throw Violation(fmt::format(
        "long after the last job, node{} has {} other clients, {} jobs, {} links, {} bytes of "
        "payloads, {} of history, and {} timer",
        host, held.clients - 1, held.jobs, held.links, held.payload_memory, held.history_memory,
        nodes[host].has_deadline() ? "a" : "no"));
  }
  if (!rests || network.open_ends() != 0) throw Violation("connections outlive the last job");
}

Metrics Cluster::metrics_of(Node& node) {
  End& end = *node.connect(0);
  std::string answer;
  end.receive = [&](const Segment& segment) { answer += segment.bytes; };
  const std::string question =
      local::encode(local::Hello{}).flatten() + local::encode(local::GetMetrics{}).flatten();
  network.send(end, {.bytes = question}, world.now());
  world.run_for(1s);
  network.close(end);
  world.run_for(1s);
  const auto reply = local::decode_reply(Bytes(std::move(answer)).slice(4));
  if (!reply) throw Violation("a daemon gives no metrics");
  return std::get<local::MetricsReply>(*reply).metrics;
}

}  // namespace rdzv::sim
