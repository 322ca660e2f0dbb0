#include "client/cli/check/session.hpp"

#include <unistd.h>

#include <utility>

#include "client/cli/check/layout.hpp"
#include "client/cli/check/traffic.hpp"
#include "client/cli/output.hpp"
#include "client/verbs/fields.hpp"
#include "proto/error.hpp"

namespace rdzv::check {
namespace {

using namespace verbs::fields;

constexpr const char* kVersion = "2";
// Under a launcher standard error is no terminal, and gets a line this often.
constexpr Duration kProgressInterval = 5s;

Inventory inventory_from_greeting(const std::string& encoded) {
  const json::Value greeting = json::parse(encoded);
  Inventory inventory{.host = printable(text(greeting, "host")),
                      .problem = printable(text(greeting, "problem")),
                      .listed = true};
  if (const json::Value* port = member(greeting, "port")) {
    inventory.ports = {{verbs::parse_endpoint(*port), "ACTIVE"}};
    inventory.eligible = {0};
  }
  return inventory;
}

}  // namespace

void Session::greet() {
  const Inventory& inventory = adapters_.inventory();
  const std::optional<uint32_t> slot = adapters_.fallback_slot();
  try {
    greetings_ = team_.meet(json::object(
        {{"check", kVersion},
         {"host", json::string(inventory.host)},
         {slot ? "port" : "problem", slot ? verbs::to_json(inventory.ports[*slot].address)
                                          : json::string(inventory.problem)}}));
  } catch (const rdma_rendezvous::Error&) {
    if (!slot) cli::say(inventory.problem);  // there will be no report to say it
    throw;
  }
  for (const auto& [rank, encoded] : greetings_) {
    try {
      const json::Value greeting = json::parse(encoded, {.keep_depth = 1});
      required(greeting, "host");
      if (member(greeting, "port") == nullptr) required(greeting, "problem");
      if (member(greeting, "check") == nullptr && !of_first_release_) of_first_release_ = rank;
    } catch (const ParseError&) {
      throw Error(RDZV_MISMATCH, fmt::format("rank {} of this job is not running `check`", rank),
                  {rank});
    }
  }
  last_shown_ = monotonic_now();
}

std::optional<Fabric> Session::run(bool all_devices, const Plan& plan) {
  if (of_first_release_) {
    if (!all_devices && !plan.bandwidth) return run_as_first_release();
    throw Error(RDZV_UNSUPPORTED,
                fmt::format("rank {} runs the `check` of release 1.0, which has no --all-devices "
                            "or --bandwidth. Upgrade its host",
                            *of_first_release_),
                {*of_first_release_});
  }
  const auto inventories = team_.tell_each({{team_.leader(), encode(adapters_.inventory())}});
  if (team_.rank() == team_.leader()) return lead(inventories, all_devices, plan);
  follow();
  return std::nullopt;
}

Fabric Session::lead(const std::map<Rank, std::string>& encoded, bool all_devices,
                     const Plan& plan) {
  std::map<Rank, Inventory> inventories;
  for (const auto& [rank, inventory] : encoded) inventories[rank] = decode_inventory(inventory);
  Fabric fabric = lay_out(std::exchange(inventories, {}), all_devices);
  survey(fabric, plan, [&](size_t first, const std::string& progress) {
    show(progress);
    std::map<Rank, Orders> orders = make_orders(fabric, first);
    std::map<Rank, std::string> texts;
    for (const Rank rank : team_.ranks()) texts[rank] = encode(orders[rank]);
    team_.tell_each(texts);
    for (const auto& [rank, findings] : carry_out(orders[team_.rank()]))
      file_findings(fabric, rank, decode_findings(findings));
  });
  show("reading the error counters");
  team_.tell_each({});
  std::map<Rank, RisenCounters> counters;
  for (const auto& [rank, risen] :
       team_.tell_each({{team_.leader(), encode(adapters_.risen_counters())}}))
    counters[rank] = decode_counters(risen);
  file_counters(fabric, counters);
  return fabric;
}

void Session::follow() {
  for (auto orders = team_.tell_each({}); !orders.empty(); orders = team_.tell_each({})) {
    carry_out(decode_orders(orders.begin()->second));
  }
  team_.tell_each({{team_.leader(), encode(adapters_.risen_counters())}});
}

// A task's id is then its peer's rank.
std::optional<Fabric> Session::run_as_first_release() {
  Orders orders;
  if (const std::optional<uint32_t> slot = adapters_.fallback_slot()) {
    for (const Rank peer : team_.ranks()) {
      if (peer != team_.rank()) orders.tasks.push_back({peer, peer, *slot});
    }
  }
  const std::map<Rank, std::string> texts = carry_out(orders);
  if (team_.rank() != team_.leader()) return std::nullopt;

  std::map<Rank, Inventory> inventories;
  std::map<Rank, Findings> findings;
  for (const auto& [rank, greeting] : greetings_)
    inventories[rank] = inventory_from_greeting(greeting);
  for (const auto& [rank, encoded] : texts) findings[rank] = decode_findings(encoded);
  Fabric fabric = lay_out(inventories, false);
  survey(fabric, {.single_pass = true}, [&](size_t, const std::string&) {
    for (Trial& trial : fabric.trials) {
      const std::array ranks{fabric.testers[trial.testers[0]].rank,
                             fabric.testers[trial.testers[1]].rank};
      trial.found = {findings[ranks[0]][ranks[1]], findings[ranks[1]][ranks[0]]};
    }
  });
  return fabric;
}

std::map<Rank, std::string> Session::carry_out(const Orders& orders) {
  // The others wait for this rank no longer than the job's timeout.
  const Duration patience = std::chrono::duration_cast<Duration>(team_.job().timeout()) / 3;
  const std::unique_ptr<Traffic> traffic = orders.kind == Kind::kSpeed
                                               ? make_stream(adapters_, orders.tasks)
                                               : make_probe(adapters_, orders.tasks, team_.rank());
  Connections& connections = traffic->connections();
  connections.connect(team_.tell_each(connections.offers()), patience);
  traffic->prepare();
  team_.barrier();
  traffic->first_half(patience);
  team_.barrier();
  traffic->second_half(patience);
  // No rank leaves this exchange before all are in it, so no queue pair goes while a peer needs it.
  return team_.tell_each({{team_.leader(), encode(connections.findings())}});
}

void Session::show(const std::string& progress) {
  if (isatty(STDERR_FILENO) != 0) return cli::show_progress(progress);
  if (monotonic_now() - last_shown_ < kProgressInterval) return;
  last_shown_ = monotonic_now();
  cli::say(progress);
}

}  // namespace rdzv::check
