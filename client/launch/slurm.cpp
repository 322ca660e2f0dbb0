#include "client/launch/slurm.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "common/text.hpp"
#include "proto/host_list.hpp"

namespace rdzv {
namespace {

// Step ids from here up stand for the batch script, salloc's shell and the like.
constexpr uint64_t kFirstSpecialStep = 0xfffffff0;

// How many consecutive ranks a node gets before the next has its turn; 0 if that is not known.
uint64_t ranks_per_turn(const Environment& environment) {
  // Each component of a heterogeneous step has its own distribution.
  if (variable(environment, "SLURM_HET_SIZE")) return 0;
  const std::string all = lower(variable(environment, "SLURM_DISTRIBUTION").value);
  const std::string method = all.substr(0, all.find_first_of(":,="));
  if (method.empty() || method == "*" || method == "block") return kDefaultMaxRanks;
  // Past the nodes' CPUs, cyclic starts a second cycle, which the counts do not show.
  if (method == "cyclic") return variable(environment, "SLURM_OVERCOMMIT") ? 0 : 1;
  return method == "plane" ? parse_number(variable(environment, "SLURM_DIST_PLANESIZE").value) : 0;
}

std::vector<uint32_t> deal(std::vector<uint32_t> counts, uint64_t per_turn) {
  std::vector<uint32_t> host_of;
  std::vector<uint32_t> unfilled(counts.size());
  std::iota(unfilled.begin(), unfilled.end(), 0);
  while (!unfilled.empty()) {
    for (const uint32_t node : unfilled) {
      const uint32_t taken = std::min<uint64_t>(per_turn, counts[node]);
      host_of.insert(host_of.end(), taken, node);
      counts[node] -= taken;
    }
    std::erase_if(unfilled, [&](uint32_t node) { return counts[node] == 0; });
  }
  return host_of;
}

// Slurm tells a task the truth about its own node, which checks what was derived.
bool agrees_with_this_node(const std::vector<uint32_t>& host_of, const Environment& environment) {
  const uint64_t rank = parse_number(variable(environment, "SLURM_PROCID").value);
  if (rank >= host_of.size()) return false;
  const Given node = variable(environment, "SLURM_NODEID");
  if (node && parse_number(node.value) != host_of[rank]) return false;
  std::vector<Rank> neighbours;
  for (Rank other = 0; other < host_of.size(); other++) {
    if (host_of[other] == host_of[rank]) neighbours.push_back(other);
  }
  const Given listed = variable(environment, "SLURM_GTIDS");
  return !listed || listed.value == fmt::format("{}", fmt::join(neighbours, ","));
}

// Empty unless it is certain. Throws ParseError.
std::vector<uint32_t> place_ranks(size_t nodes, uint64_t size, const Environment& environment) {
  if (size > kDefaultMaxRanks) return {};
  if (nodes == 1) return std::vector<uint32_t>(size, 0);
  const auto counts = expand_task_counts(variable(environment, "SLURM_STEP_TASKS_PER_NODE").value);
  const uint64_t per_turn = ranks_per_turn(environment);
  const uint64_t total = std::accumulate(counts.begin(), counts.end(), uint64_t{0});
  if (per_turn == 0 || counts.size() != nodes || total != size) return {};
  std::vector<uint32_t> host_of = deal(counts, per_turn);
  if (!agrees_with_this_node(host_of, environment)) host_of.clear();
  return host_of;
}

std::optional<Process> process_of_task(const Environment& environment,
                                       const ProcessTable& processes) {
  const auto pid = variable(environment, "SLURM_TASK_PID").number();
  return pid && *pid <= INT32_MAX ? processes(static_cast<pid_t>(*pid)) : std::nullopt;
}

}  // namespace

bool name_slurm_step(Launch& step, const Environment& environment) {
  const Given job = variable(environment, "SLURM_JOB_ID");
  const Given id = variable(environment, "SLURM_STEP_ID");
  if (!step.size || id.value.starts_with('-') || id.number() >= kFirstSpecialStep) return false;
  if (!job || !id) return true;
  step.job = {fmt::format("slurm-{}.{}", job.value, id.value), "SLURM_JOB_ID, SLURM_STEP_ID"};
  // A requeued job keeps its id, and clusters that share a root number their jobs alike.
  for (const auto& [mark, key] :
       {std::pair{"-r", "SLURM_RESTART_COUNT"}, std::pair{"@", "SLURM_CLUSTER_NAME"}}) {
    const Given part = variable(environment, key);
    if (part && part.value != "0") append(step.job, mark, part);
  }
  return true;
}

void add_slurm_hosts(Launch& step, const Environment& environment) {
  const Given list = variable(environment, "SLURM_STEP_NODELIST");
  try {
    std::vector<HostPort>& hosts = step.placement.hosts = expand_host_list(list.value);
    step.on_one_host = std::count(hosts.begin(), hosts.end(), hosts[0]) == std::ssize(hosts);
    if (step.on_one_host) {
      hosts.resize(1);
    } else {
      step.root = {hosts[0].text(), list.source};
    }
    step.placement.host_of = place_ranks(hosts.size(), parse_number(step.size.value), environment);
  } catch (const ParseError&) {
    // The placement is a courtesy. A damaged list is reported if its root is ever needed.
    if (step.placement.hosts.empty()) step.root = list;
  }
}

std::optional<Process> slurm_task(const Environment& environment, const ProcessTable& processes) {
  std::optional<Process> task = process_of_task(environment, processes);
  // On another host, or in another pid namespace, that number is some other process.
  const char* const key = "SLURM_TASK_PID";
  if (task && agree(variable(task->environment, key), variable(environment, key))) return task;
  return std::nullopt;
}

bool in_batch_script(const Environment& environment, const ProcessTable& processes) {
  // Slurm tells a script that it is task 0, and alone on its node.
  for (const char* name : {"SLURM_PROCID", "SLURM_GTIDS"}) {
    if (disagree(variable(environment, name), {"0"})) return false;
  }
  const std::optional<Process> task = process_of_task(environment, processes);
  const std::optional<Process> parent = task ? processes(task->parent) : std::nullopt;
  const std::string job = variable(environment, "SLURM_JOB_ID").value;
  return parent && parent->command.starts_with(fmt::format("slurmstepd: [{}.batch", job));
}

}  // namespace rdzv
