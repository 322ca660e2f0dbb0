#include "client/launch/torch.hpp"

#include <fmt/core.h>

#include "client/launch/digest.hpp"
#include "client/launch/hosts.hpp"

namespace rdzv {
namespace {

// The run id is often "none", and the port 29500. Two launches cannot hold one port on one host,
// but nothing says that it is held: a script may only name it, or its launch may have ended.
void add_name(Launch& launch, const Environment& environment) {
  const Given run = variable(environment, "TORCHELASTIC_RUN_ID");
  const Given port = variable(environment, "MASTER_PORT");
  const bool named = launch.kind == Launcher::kTorchrun && run.value != "none";
  // With no master, the port is unique nowhere.
  if (!named && (!port || (launch.kind == Launcher::kScript && !launch.master))) return;
  launch.job.value = "torch";
  if (named) append(launch.job, "-", run);
  if (port) append(launch.job, "-", port);
  // Containers on one host can each hold the same port, but an agent's folder is random.
  const Given log = variable(environment, "TORCHELASTIC_ERROR_FILE");
  if (const size_t end = log.value.rfind("/attempt_");
      launch.on_one_host && end != std::string::npos) {
    append(launch.job, "-", {digest(log.value.substr(0, end)), log.source});
  }
}

// Whether each process of `around` stands for one of the script's nodes.
bool is_a_node_of(const Launch& around, const Launch& script) {
  return agree(script.node, around.rank) && around.size.number().value_or(0) > 0;
}

// Lightning gives every node the same number of workers, and numbers them node by node.
void derive_rank(Launch& script, const Launch* around) {
  const auto node = script.node.number();
  const auto local_rank = script.local_rank.number();
  const uint32_t size = script.size.number().value_or(0);
  if (!node || !local_rank) return;
  uint32_t per_node = script.local_size.number().value_or(0);
  if (per_node == 0 && around != nullptr && is_a_node_of(*around, script)) {
    const uint32_t nodes = around->size.number().value_or(1);
    if (size % nodes == 0) per_node = size / nodes;
  }
  if (*node != 0 && *local_rank >= per_node) return;
  script.rank = {std::to_string(uint64_t{*node} * per_node + *local_rank), "NODE_RANK, LOCAL_RANK"};
}

}  // namespace

std::optional<Launch> detect_torch(const Environment& environment) {
  Launch launch{.kind = Launcher::kScript,
                .launcher = "torch.distributed",
                .rank = variable(environment, "RANK"),
                .size = variable(environment, "WORLD_SIZE"),
                .local_rank = variable(environment, "LOCAL_RANK"),
                .local_size = first_given({variable(environment, "LOCAL_WORLD_SIZE"),
                                           variable(environment, "LOCAL_SIZE")}),
                .node = variable(environment, "NODE_RANK"),
                .master = variable(environment, "MASTER_ADDR")};
  if (launch.rank && variable(environment, "TORCHELASTIC_RUN_ID")) {
    launch.kind = Launcher::kTorchrun;
    launch.launcher = "torchrun";
    launch.agents = variable(environment, "GROUP_WORLD_SIZE");
  } else if (!launch.size) {
    return std::nullopt;
  } else if (!launch.rank) {
    launch.launcher = launch.local_rank ? "Lightning" : "a script";
  }
  launch.on_one_host = fits_one_host(launch);
  if (!launch.on_one_host) launch.root = launch.master;
  add_name(launch, environment);
  return launch;
}

bool gives_a_place(const Launch& script) { return script.rank || script.local_rank; }

void complete_script(Launch& script, const Launch* around) {
  if (!script.rank) derive_rank(script, around);
  if (!script.rank) {
    script.doubt = fmt::format(
        "WORLD_SIZE={} is set, but RANK is not, and it does not follow from LOCAL_RANK={} and {}",
        printable(script.size.value), printable(script.local_rank.value),
        script.node ? fmt::format("NODE_RANK={}, which takes a LOCAL_WORLD_SIZE that fits them",
                                  printable(script.node.value))
                    : "no NODE_RANK");
  }
  // With no master of their own, the workers can only meet where the launch around them does.
  if (around == nullptr || (around->size.number() != 1U && !is_a_node_of(*around, script))) return;
  if (!script.job && around->job) {
    script.job = {"torch", "WORLD_SIZE"};
    append(script.job, "+", around->job);
  }
  if (!script.master && !script.on_one_host) {
    script.root = around->root;
    script.on_one_host = around->on_one_host;
  }
}

// Ranks that meet at their master need not spell it alike. Its own host may call it localhost.
Clues master_clues(const Launch& launch, const std::string& root) {
  const std::string here = lower(local_hostname());
  const std::string& given = launch.master.value;
  const auto is_here = [&](const std::string& host) {
    return names_itself(host) || short_name(host) == short_name(here);
  };
  const bool is_root = root.empty() || lower(given) == lower(root) ||
                       (is_here(root) && (launch.on_one_host || is_here(given)));
  const std::string spelt = names_itself(given) ? here : lower(given);
  // Containers on one host may each be a master.
  return {{"master", is_root ? "the root" : spelt},
          {"MASTER_ADDR", launch.on_one_host ? given : ""}};
}

}  // namespace rdzv
