#include "client/cli/check/session.hpp"

#include <unistd.h>

#include "client/cli/check/traffic.hpp"
#include "client/cli/output.hpp"
#include "client/verbs/fields.hpp"
#include "proto/error.hpp"
#include "proto/version.hpp"

namespace rdzv::check {
namespace {

using namespace verbs::fields;

constexpr const char* kVersion = "3";
// Under a launcher standard error is no terminal, and gets a line this often.
constexpr Duration kProgressInterval = 5s;

// Throws unless that rank runs this version of `check`.
void require_same_check(Rank rank, const std::string& encoded) {
  std::string complaint = fmt::format("rank {} of this job is not running `check`", rank);
  try {
    const json::Value greeting = json::parse(encoded, {.keep_depth = 1});
    const json::Value* version = member(greeting, "check");
    if (version != nullptr && version->raw == kVersion) return;
    required(greeting, "host");
    complaint = fmt::format(
        "rank {} ({}) runs another version of `check`, or another program. This rank runs release "
        "{}; install the same one on every host",
        rank, printable(text(greeting, "host")), release());
  } catch (const ParseError&) {  // NOLINT(bugprone-empty-catch)
    // It is no greeting at all.
  }
  throw Error(RDZV_MISMATCH, complaint, {rank});
}

}  // namespace

void Session::greet() {
  const Inventory& inventory = adapters_.inventory();
  std::map<Rank, std::string> greetings;
  try {
    greetings = team_.meet(json::object({{"check", kVersion},
                                         {"host", json::string(inventory.host)},
                                         {"all_devices", boolean(plan_.all_devices)},
                                         {"probe", boolean(adapters_.may_probe())}}));
  } catch (const rdma_rendezvous::Error&) {
    if (!inventory.problem.empty()) cli::say(inventory.problem);  // no report will say it
    throw;
  }
  for (const auto& [rank, encoded] : greetings) {
    require_same_check(rank, encoded);
    const json::Value greeting = json::parse(encoded);
    if (rank == team_.leader()) plan_.all_devices = flag(greeting, "all_devices");
    probing_ = probing_ && flag(greeting, "probe");
  }
  last_shown_ = monotonic_now();
}

Duration Session::patience() const {
  return std::chrono::duration_cast<Duration>(team_.job().timeout()) / 3;
}

void Session::probe_ports() {
  if (plan_.all_devices && !probing_) return;
  verbs::Collective collective(team_.job().get(), {"check_ports", "choose the ports"});
  plan_.all_devices ? adapters_.find_fabrics(collective, patience())
                    : adapters_.choose(collective, patience(), probing_);
}

std::optional<Fabric> Session::run() {
  probe_ports();
  const auto inventories = team_.tell_each({{team_.leader(), encode(adapters_.inventory())}});
  if (team_.rank() == team_.leader()) return lead(inventories);
  follow();
  return std::nullopt;
}

Fabric Session::lead(const std::map<Rank, std::string>& encoded) {
  std::map<Rank, Inventory> inventories;
  for (const auto& [rank, inventory] : encoded) inventories[rank] = decode_inventory(inventory);
  const auto run_trials = [&](Fabric& fabric, size_t first, const std::string& progress) {
    show(progress);
    std::map<Rank, Orders> orders = make_orders(fabric, first);
    std::map<Rank, std::string> texts;
    for (const Rank rank : team_.ranks()) texts[rank] = encode(orders[rank]);
    team_.tell_each(texts);
    for (const auto& [rank, findings] : carry_out(orders[team_.rank()]))
      file_findings(fabric, rank, decode_findings(findings));
  };
  Fabric fabric = survey(inventories, plan_, run_trials);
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

std::map<Rank, std::string> Session::carry_out(const Orders& orders) {
  const std::unique_ptr<Traffic> traffic = orders.kind == Kind::kSpeed
                                               ? make_stream(adapters_, orders.tasks)
                                               : make_probe(adapters_, orders.tasks, team_.rank());
  Connections& connections = traffic->connections();
  connections.connect(team_.tell_each(connections.offers()), patience());
  traffic->prepare();
  team_.barrier();
  traffic->first_half(patience());
  team_.barrier();
  traffic->second_half(patience());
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
