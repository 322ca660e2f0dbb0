#include "tests/verbs/check/made_up.hpp"

#include <algorithm>

namespace rdzv::check {
namespace {

// The address holds the place, so it survives a change of names.
Place place_of(const Fabric& fabric, size_t tester) {
  const uint8_t* gid = fabric.ports[fabric.testers[tester].port.value_or(0)].facts.address.gid;
  return {gid[14] * 256U + gid[15], gid[13]};
}

}  // namespace

MadeUp::MadeUp(unsigned hosts, unsigned ports, unsigned ranks_each, bool linked)
    : ranks_each_(ranks_each) {
  for (unsigned host = 0; host < hosts; host++) {
    Inventory inventory{.host = fmt::format("n{}", host)};
    for (unsigned port = 0; port < ports; port++) {
      inventory.ports.push_back(
          {.address = verbs::endpoint_from_json(fmt::format(
               R"({{"num":0,"lid":0,"link_layer":"ethernet","gid":"10.{}.{}.{}","mtu":4096,"host":"n{}","device":"mlx5_{}"}})",
               port, host / 256, host % 256, host, port)),
           .state = "ACTIVE",
           .pci_address = fmt::format("0000:{:02x}:00.0", port),
           .model = "ConnectX-7",
           .firmware = "28.39.1002",
           .rate_mbps = 400'000,
           .fabric = linked ? 1 : port + 1});
    }
    for (unsigned i = 0; i < ranks_each; i++) {
      inventory.first_choice = i % ports;
      inventory.chosen = linked ? i % ports : 0;
      inventories[host * ranks_each + i] = inventory;
    }
  }
}

void MadeUp::edit(Place place, const std::function<void(PortFacts&)>& change) {
  for (unsigned i = 0; i < ranks_each_; i++)
    change(inventories.at(place.host * ranks_each_ + i).ports.at(place.port));
}

void MadeUp::take_down(Place place) {
  edit(place, [](PortFacts& port) {
    port.state = "DOWN";
    port.fabric = 0;
    port.problem = "its state is DOWN. Check the cable and the switch";
  });
}

void MadeUp::remove_last_port(unsigned host) {
  for (unsigned i = 0; i < ranks_each_; i++) {
    Inventory& inventory = inventories.at(host * ranks_each_ + i);
    inventory.ports.pop_back();
    if (inventory.first_choice == inventory.ports.size())
      inventory.first_choice = inventory.chosen = 0;
  }
}

Finding MadeUp::find(const Fabric& fabric, const Trial& trial, size_t end) {
  const Place from = place_of(fabric, trial.testers[end]);
  const Place to = place_of(fabric, trial.testers[1 - end]);
  if (broken.contains(from) && broken[from] == Fault::kLocal)
    return {Step::kConnect, Fault::kLocal, "cannot register"};
  if (broken.contains(to) && broken[to] == Fault::kLocal) return {};
  // Within a port, packets never reach the cable.
  for (const Place place : {from, to}) {
    if (from != to && broken.contains(place))
      return {Step::kWrite, broken[place], "transport retry counter exceeded"};
  }
  const auto wire = [&](size_t tester) {
    return fabric.ports[fabric.testers[tester].port.value_or(0)].facts.fabric;
  };
  const double share = wire(trial.testers[0]) == wire(trial.testers[1]) ? path(from, to, trial) : 0;
  if (share == 0) return {Step::kWrite, Fault::kSilent, "transport retry counter exceeded"};
  const double noise = std::uniform_real_distribution(0.97, 1.0)(random);
  const double speed = share * noise * (speeds.contains(from) ? speeds[from] : 1);
  if (trial.kind == Kind::kSpeed)
    return {.step = Step::kPassed, .kbps = static_cast<uint64_t>(speed * kFullSpeed)};
  return {.step = Step::kPassed,
          .round_trip_ns =
              static_cast<uint64_t>((from.host / 32 == to.host / 32 ? 2400 : 3600) / noise)};
}

Fabric MadeUp::run(Plan plan, bool all_devices) {
  for (const auto& [place, fault] : broken) {
    // A datagram is small, and its data is not verified.
    if (fault != Fault::kLargeLost && fault != Fault::kDamaged)
      edit(place, [&](PortFacts& port) { port.fabric = next_fabric_; });
    next_fabric_++;
  }
  std::map<Rank, Inventory> received;
  for (const auto& [rank, inventory] : inventories)
    received[rank] = decode_inventory(encode(inventory));
  plan.all_devices = all_devices;
  return survey(received, plan, [&](Fabric& fabric, size_t first, const std::string&) {
    sets++;
    size_t bytes = 0;
    std::map<Place, size_t> streams;
    for (const auto& [rank, sent] : make_orders(fabric, first)) {
      const std::string text = encode(sent);
      const Orders orders = decode_orders(text);
      most_bytes = std::max(most_bytes, bytes += text.size());
      most_tasks = std::max(most_tasks, orders.tasks.size());
      Findings findings;
      for (const Task& task : orders.tasks) {
        const Trial& trial = fabric.trials.at(task.id);
        const size_t end = task.leads ? 0 : 1;
        findings[task.id] = find(fabric, trial, end);
        if (orders.kind == Kind::kSpeed)
          most_streams = std::max(most_streams, ++streams[place_of(fabric, trial.testers[end])]);
      }
      file_findings(fabric, rank, decode_findings(encode(findings)));
    }
  });
}

}  // namespace rdzv::check
