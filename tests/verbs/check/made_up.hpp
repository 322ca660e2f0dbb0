// A made-up cluster, whose trials end as its flaws say. All but the traffic and the choice of ports
// is the real thing: orders and findings go through their JSON, as between ranks.
#pragma once

#include <functional>
#include <random>

#include "client/cli/check/messages.hpp"
#include "client/cli/check/survey.hpp"

namespace rdzv::check {

struct Place {
  unsigned host;
  unsigned port;

  bool operator==(const Place&) const = default;
  bool operator<(const Place& other) const {
    return std::pair(host, port) < std::pair(other.host, other.port);
  }
};

class MadeUp {
 public:
  static constexpr uint64_t kFullSpeed = 390'000'000;  // kbit/s

  // Hosts n0, n1 and so on, with ports mlx5_0:1, mlx5_1:1 and so on. Each port of a host is on a
  // fabric of its own, unless they are `linked`. Ports reach each other if their `fabric` is equal.
  // Each rank has chosen the port at its position, or the first if they are not linked.
  MadeUp(unsigned hosts, unsigned ports, unsigned ranks_each = 1, bool linked = false);

  // Changes what every rank of that host sees of the port.
  void edit(Place place, const std::function<void(PortFacts&)>& change);
  void take_down(Place place);
  void remove_last_port(unsigned host);

  Fabric run(Plan plan = {}, bool all_devices = true);

  std::map<Rank, Inventory> inventories;
  std::map<Place, Fault> broken;
  std::map<Place, double> speeds;  // of what it sends, as a share of the full speed
  // For faults that are no port's own. A path's share of the full speed is 0 if nothing arrives.
  std::function<double(Place, Place, const Trial&)> path = [](Place, Place, const Trial&) {
    return 1;
  };
  std::minstd_rand random;

  // Seen while it ran.
  size_t sets = 0;
  size_t most_tasks = 0;    // of a rank at once
  size_t most_streams = 0;  // of a port at once
  size_t most_bytes = 0;    // of all orders at once

 private:
  Finding find(const Fabric& fabric, const Trial& trial, size_t end);

  unsigned ranks_each_;
  uint32_t next_fabric_ = 1'000'000;  // for a port that reaches nobody
};

}  // namespace rdzv::check
