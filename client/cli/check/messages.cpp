#include "client/cli/check/messages.hpp"

#include <algorithm>

#include "client/verbs/fields.hpp"

namespace rdzv::check {
namespace {

using namespace verbs::fields;

std::string encode_port(const PortFacts& port) {
  return json::object({{"address", verbs::to_json(port.address)},
                       {"state", json::string(port.state)},
                       {"problem", json::string(port.problem)},
                       {"pci", json::string(port.pci_address)},
                       {"model", json::string(port.model)},
                       {"firmware", json::string(port.firmware)},
                       {"rate", std::to_string(port.rate_mbps)},
                       {"fabric", std::to_string(port.fabric)},
                       {"near", boolean(port.near)},
                       {"emulated", boolean(port.emulated)},
                       {"wanted", boolean(port.wanted)},
                       {"required", boolean(port.required)}});
}

PortFacts decode_port(const json::Value& port) {
  return {.address = verbs::parse_endpoint(required(port, "address")),
          .state = printable(text(port, "state")),
          .problem = printable(text(port, "problem")),
          .pci_address = printable(text(port, "pci")),
          .model = printable(text(port, "model")),
          .firmware = printable(text(port, "firmware")),
          .rate_mbps = static_cast<uint32_t>(number(port, "rate", UINT32_MAX)),
          .fabric = static_cast<uint32_t>(number(port, "fabric", UINT32_MAX)),
          .near = flag(port, "near"),
          .emulated = flag(port, "emulated"),
          .wanted = flag(port, "wanted"),
          .required = flag(port, "required")};
}

template <class T>
T cell(const json::Value& row, size_t index, T most) {
  if (index >= row.children.size()) throw ParseError("a row is too short");
  return static_cast<T>(parse_number(row.children[index].raw, static_cast<uint64_t>(most)));
}

}  // namespace

std::string encode(const Inventory& inventory) {
  const auto slot = [](std::optional<uint32_t> value) {
    return value ? std::to_string(*value) : "null";
  };
  return json::object({{"host", json::string(inventory.host)},
                       {"problem", json::string(inventory.problem)},
                       {"ports", array_of(inventory.ports, encode_port)},
                       {"culprits", json::numbers(inventory.culprits)},
                       {"first_choice", slot(inventory.first_choice)},
                       {"chosen", slot(inventory.chosen)},
                       {"listed", boolean(inventory.listed)},
                       {"refusal", json::string(inventory.refusal)},
                       {"warning", json::string(inventory.warning)}});
}

Inventory decode_inventory(const std::string& encoded) {
  const json::Value object = json::parse(encoded);
  const auto slot = [&](const char* key) -> std::optional<uint32_t> {
    if (member(object, key) == nullptr) return std::nullopt;
    return number(object, key, UINT32_MAX);
  };
  Inventory inventory{.host = printable(text(object, "host")),
                      .problem = printable(text(object, "problem")),
                      .first_choice = slot("first_choice"),
                      .chosen = slot("chosen"),
                      .listed = flag(object, "listed"),
                      .refusal = printable(text(object, "refusal")),
                      .warning = printable(text(object, "warning"))};
  for (const json::Value& port : required(object, "ports").children)
    inventory.ports.push_back(decode_port(port));
  for (const json::Value& culprit : required(object, "culprits").children)
    inventory.culprits.push_back(parse_number(culprit.raw, UINT32_MAX));
  return inventory;
}

std::string encode(const Orders& orders) {
  return json::object({{"kind", std::to_string(static_cast<int>(orders.kind))},
                       {"tasks", array_of(orders.tasks, [](const Task& task) {
                          return fmt::format("[{},{},{},{:d}]", task.id, task.peer, task.slot,
                                             task.leads);
                        })}});
}

Orders decode_orders(const std::string& encoded) {
  const json::Value object = json::parse(encoded);
  Orders orders{static_cast<Kind>(number(object, "kind", static_cast<uint64_t>(Kind::kSpeed)))};
  for (const json::Value& row : required(object, "tasks").children) {
    orders.tasks.push_back({cell(row, 0, UINT32_MAX), cell(row, 1, UINT32_MAX),
                            cell(row, 2, UINT32_MAX), cell(row, 3, true)});
  }
  return orders;
}

std::string encode(const Findings& findings) {
  return array_of(findings, [](const auto& entry) {
    const Finding& found = entry.second;
    return fmt::format("[{},{},{},{},{},{}]", entry.first, static_cast<int>(found.step),
                       found.round_trip_ns, json::string(found.cause),
                       static_cast<int>(found.fault), found.kbps);
  });
}

Findings decode_findings(const std::string& encoded) {
  Findings findings;
  for (const json::Value& row : json::parse(encoded).children) {
    const uint64_t kbps = cell(row, 5, UINT64_MAX);  // so the row is long enough
    findings[cell(row, 0, UINT32_MAX)] = {cell(row, 1, Step::kPassed), cell(row, 4, Fault::kLocal),
                                          printable(row.children[3].string),
                                          cell(row, 2, UINT64_MAX), kbps};
  }
  return findings;
}

std::string encode(const RisenCounters& counters) {
  std::vector<std::string> rows;
  for (const auto& [slot, risen] : counters) {
    for (const auto& [name, rise] : risen)
      rows.push_back(fmt::format("[{},{},{}]", slot, json::string(name), rise));
  }
  return json::array(rows);
}

RisenCounters decode_counters(const std::string& encoded) {
  RisenCounters counters;
  for (const json::Value& row : json::parse(encoded).children) {
    const uint64_t rise = cell(row, 2, UINT64_MAX);
    counters[cell(row, 0, UINT32_MAX)][printable(row.children[1].string)] = rise;
  }
  return counters;
}

std::map<Rank, Orders> make_orders(const Fabric& fabric, size_t first) {
  std::map<Rank, Orders> orders;
  for (auto id = static_cast<uint32_t>(first); id < fabric.trials.size(); id++) {
    const Trial& trial = fabric.trials[id];
    if (!fabric.can_run(trial)) continue;
    for (size_t end = 0; end < (trial.testers[0] == trial.testers[1] ? 1U : 2U); end++) {
      const Tester& tester = fabric.testers[trial.testers[end]];
      orders[tester.rank].kind = trial.kind;
      orders[tester.rank].tasks.push_back(
          {id, fabric.testers[trial.testers[1 - end]].rank, tester.slot, end == 0});
    }
  }
  return orders;
}

void file_findings(Fabric& fabric, Rank rank, const Findings& findings) {
  for (const auto& [id, finding] : findings) {
    Trial& trial = fabric.trials.at(id);
    for (size_t end = 0; end < 2; end++) {
      if (fabric.testers[trial.testers[end]].rank == rank) trial.found[end] = finding;
    }
  }
}

// Ranks that share a port each saw the same counters.
void file_counters(Fabric& fabric, const std::map<Rank, RisenCounters>& by_rank) {
  for (const Tester& tester : fabric.testers) {
    const auto own = by_rank.find(tester.rank);
    if (!tester.port || own == by_rank.end() || !own->second.contains(tester.slot)) continue;
    for (const auto& [name, rise] : own->second.at(tester.slot)) {
      uint64_t& most = fabric.ports[*tester.port].risen[name];
      most = std::max(most, rise);
    }
  }
}

}  // namespace rdzv::check
