#include "client/verbs/port_choice.hpp"

#include <numeric>

#include "client/verbs/choice/host_ports.hpp"
#include "client/verbs/surroundings.hpp"
#include "tests/verbs/samples.hpp"

namespace rdzv::verbs {
namespace {

Gid v1(unsigned index, const char* address) { return {index, RDZV_VERBS_ROCE_V1, ip(address)}; }
Gid v2(unsigned index, const char* address) { return {index, RDZV_VERBS_ROCE_V2, ip(address)}; }

Port ethernet(std::vector<Gid> gids, const char* device = "mlx5_0") {
  return {.device = device,
          .number = 1,
          .state = IBV_PORT_ACTIVE,
          .ethernet = true,
          .mtu = 1024,
          .read_depth = 8,
          .gids = std::move(gids)};
}

Port fabric(const char* device, unsigned number, uint16_t lid, ibv_port_state state) {
  return {.device = device,
          .number = number,
          .state = state,
          .lid = lid,
          .gids = {{1, RDZV_VERBS_INFINIBAND, ip("fe80::b")},
                   {0, RDZV_VERBS_INFINIBAND, ip("fe80::a")}}};
}

// The port of a process that has no peer to ask.
std::string alone(const std::vector<Port>& ports, const PortSpec& spec, uint32_t position = 0) {
  return port_name(*HostPorts(ports, spec).best(position).port);
}

TEST_CASE("the routable IPv4 entry of RoCE v2 wins in every order of the table") {
  const std::vector<Gid> entries{v1(0, "fe80::1"),  v2(0, "fe80::1"), v1(0, "10.0.0.1"),
                                 v2(0, "10.0.0.1"), v2(0, "fd00::1"), v2(0, "169.254.0.1")};
  std::vector<size_t> order(entries.size());
  std::iota(order.begin(), order.end(), 0);
  do {
    Port port = ethernet({});
    for (const size_t entry : order) {
      port.gids.push_back(entries[entry]);
      port.gids.back().index = port.gids.size() - 1;
    }
    REQUIRE(order.at(choose_gid(port, {}).gid.index) == 3);
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST_CASE("without IPv4 comes routable IPv6, then link-local, and RoCE v1 only last") {
  Port port = ethernet({v1(0, "fe80::1"), v1(1, "10.0.0.1"), v2(2, "fe80::1"), v2(3, "fd00::1")});
  while (!port.gids.empty()) {
    CHECK(choose_gid(port, {}).gid.index == port.gids.back().index);
    port.gids.pop_back();
  }
  check_mentions(choose_gid(port, {}).problem, "Give its network interface an IP address");
}

TEST_CASE("a table with holes gives the entry's index, not its position") {
  const Port port = ethernet({v2(0, "fe80::1"), v2(1, "::"), v2(5, "10.0.0.1"), v2(9, "10.1.0.1")});
  CHECK(choose_gid(port, {}).gid.index == 5);
  CHECK(choose_gid(port, {.gid_index = 9}).gid.address == ip("10.1.0.1"));
  check_mentions(choose_gid(port, {.gid_index = 1}).problem, "no GID 1");
  check_mentions(choose_gid(port, {.gid_index = 3}).problem, "5 is RoCE v2 10.0.0.1");
  check_mentions(choose_gid(ethernet({v2(300, "10.0.0.1")}), {}).problem, "GID 300");
}

TEST_CASE("an index wins over the preference, and a subnet narrows it") {
  const Port port = ethernet({v2(0, "10.0.0.1"), v1(1, "10.1.0.1"), v2(2, "10.1.0.1")});
  CHECK(choose_gid(port, {.gid_index = 1}).gid.link == RDZV_VERBS_ROCE_V1);
  CHECK(choose_gid(port, {.subnet = Subnet::parse("10.1.0.0/16")}).gid.index == 2);
  check_mentions(
      choose_gid(port, {.subnet = Subnet::parse("fd00::/8"), .subnet_text = "fd00::/8"}).problem,
      "no GID in fd00::/8");
}

TEST_CASE("InfiniBand takes GID 0") {
  const Port port = fabric("mlx5_0", 1, 7, IBV_PORT_ACTIVE);
  CHECK(choose_gid(port, {}).gid.address == ip("fe80::a"));
  CHECK(choose_gid(port, {}).problem.empty());
}

TEST_CASE("a GID index holds only on ports where it means something") {
  Port port = fabric("mlx5_0", 1, 7, IBV_PORT_ACTIVE);
  port.gids.push_back({3, RDZV_VERBS_INFINIBAND, ip("fe80::")});
  CHECK(choose_gid(port, {.gid_index = 1}).gid.address == ip("fe80::b"));
  for (const unsigned index : {3, 4}) {
    CHECK(choose_gid(port, {.gid_index = index}).gid.address == ip("fe80::a"));
    CHECK(choose_gid(port, {.gid_index = index}).problem.empty());
  }
  const Port other_vendors = ethernet({v2(0, "fe80::1"), v2(1, "10.0.0.1")});
  CHECK(choose_gid(other_vendors, {.gid_index = 3, .gid_index_of_site = true}).gid.index == 1);
  CHECK(choose_gid(other_vendors, {.gid_index = 0, .gid_index_of_site = true}).gid.index == 0);
}

TEST_CASE("INIT or no LID blames the subnet manager, unless the link is down") {
  for (const uint16_t lid : {7, 65535})
    check_mentions(choose_gid(fabric("a", 1, lid, IBV_PORT_INIT), {}).problem, "no subnet manager");
  check_mentions(choose_gid(fabric("a", 1, 0, IBV_PORT_INIT), {}).problem, "no subnet manager");
  check_mentions(choose_gid(fabric("a", 1, 0, IBV_PORT_ACTIVE), {}).problem, "no subnet manager");
  check_mentions(choose_gid(fabric("a", 1, 0, IBV_PORT_DOWN), {}).problem, "state is DOWN");
}

TEST_CASE(
    "of equally fast ports the best is a usable one: InfiniBand, else the best GID, else the "
    "first") {
  std::vector<Port> ports{{.device = "broken", .fault = "opening it failed"},
                          ethernet({v2(0, "10.0.0.1")}, "down"),
                          ethernet({v2(0, "fe80::1")}, "unconfigured"),
                          ethernet({v2(0, "10.0.0.2")}, "first"),
                          ethernet({v2(0, "10.1.0.2")}, "second"),
                          fabric("ib", 1, 0, IBV_PORT_INIT)};
  ports[1].state = IBV_PORT_DOWN;
  CHECK(alone(ports, {}) == "first:1");
  CHECK(alone(ports, {.devices = {{"second"}}}) == "second:1");
  ports.push_back(fabric("ib", 2, 5, IBV_PORT_ACTIVE));
  CHECK(alone(ports, {}) == "ib:2");
  CHECK(alone(ports, {.subnet = Subnet::parse("10.1.0.0/16")}) == "second:1");
}

TEST_CASE("a device or port that is asked for is never swapped for another") {
  const std::vector<Port> ports{fabric("ib", 1, 0, IBV_PORT_DOWN),
                                fabric("ib", 2, 5, IBV_PORT_ACTIVE)};
  check_mentions(error_of([&] {
                   alone(ports, {{{"ib", 1}}});
                 }).message,
                 "ib:1 cannot be used: its state is DOWN");
  check_mentions(error_of([&] {
                   alone(ports, {{{"ib", 3}}, "the option"});
                 }).message,
                 "the option asks for the RDMA device \"ib:3\", but there is only ib:1, ib:2");
}

TEST_CASE("a GID of another network namespace is never chosen, whatever asks for it") {
  Port port = ethernet({v2(0, "10.0.0.1"), v2(1, "10.0.0.2"), v2(2, "10.0.0.3")});
  port.gids[0].foreign = port.gids[1].foreign = true;
  CHECK(choose_gid(port, {}).gid.index == 2);
  CHECK(choose_gid(port, {.subnet = Subnet::parse("10.0.0.0/24")}).gid.index == 2);
  check_mentions(choose_gid(port, {.gid_index = 1}).problem,
                 "10.0.0.2 of another network namespace");
  port.gids.pop_back();
  check_mentions(choose_gid(port, {}).problem, "Give the container an interface");
}

TEST_CASE("the partition is the first with full membership, unless another is asked for") {
  const std::vector<uint16_t> table{0x7fff, 0x8000, 0x8001, 0x0002, 0x8002, 0x0003};
  CHECK(choose_partition(table, {}).index == 2);
  CHECK(choose_partition(table, {.key = 0x0002}).index == 4);
  CHECK(choose_partition(table, {.key = 0x8003}).key == 0x0003);
  CHECK(choose_partition(table, {.index = 0}).key == 0x7fff);
  CHECK(choose_partition({0, 0x7fff}, {}).index == 1);
  check_mentions(choose_partition(table, {.key = 0x8009}).problem,
                 "no partition key 0x8009 (0 is 0x7fff, 2 is 0x8001");
  check_mentions(choose_partition(table, {.index = 1}).problem, "at index 1");

  Port port = fabric("ib", 1, 5, IBV_PORT_ACTIVE);
  port.pkeys = table;
  CHECK(port_endpoint(choose_gid(port, {}), {}, "n1").pkey == 0x8001);
  CHECK_FALSE(choose_gid(port, {.partition = {.key = 9}}).problem.empty());
}

TEST_CASE("a rank takes the entry of a list by its local rank, even one that is down") {
  const std::vector<Port> ports{fabric("a", 1, 1, IBV_PORT_ACTIVE),
                                fabric("b", 1, 2, IBV_PORT_DOWN),
                                fabric("c", 1, 3, IBV_PORT_ACTIVE)};
  const PortSpec spec{{{"c"}, {"a"}, {"b"}}};
  CHECK(alone(ports, spec, 0) == "c:1");
  CHECK(alone(ports, spec, 4) == "a:1");
  check_mentions(error_of([&] { alone(ports, spec, 2); }).message, "b:1 cannot be used");
  const PortSpec both_ports{{{"a", 1}, {"b", 1}, {"a", 2}}};
  CHECK(narrowed_to("a", both_ports, 2).devices == std::vector<DeviceName>{{"a", 2}});
  CHECK(narrowed_to("c", both_ports, 2).devices.empty());
}

TEST_CASE("on their own, ranks spread over the fast and near ports, of whichever kind") {
  std::vector<Port> ports{fabric("slow", 1, 5, IBV_PORT_ACTIVE)};
  for (const char* name : {"far", "one", "two"}) {
    ports.push_back(ethernet({v2(0, "10.0.0.1")}, name));
    ports.back().rate_mbps = 400'000;
  }
  ports[0].rate_mbps = 100'000;
  ports[1].near = false;
  CHECK(alone(ports, {}, 0) == "one:1");
  CHECK(alone(ports, {}, 1) == "two:1");
  CHECK(alone(ports, {}, 2) == "one:1");
}

TEST_CASE("a device is near if its list of CPUs names one of ours") {
  CHECK(names_any_cpu("0-15,32-47", {20, 47}));
  CHECK(names_any_cpu("3,7", {7}));
  CHECK_FALSE(names_any_cpu("0-15,32-47", {16, 31, 48}));
  CHECK(names_any_cpu("", {1}));
}

TEST_CASE("an endpoint offers no more than both the port and the options allow") {
  const Port port = ethernet({v2(5, "10.0.0.1")});
  const Endpoint plain = port_endpoint(choose_gid(port, {}), {}, "n1");
  CHECK(plain.mtu == 1024);
  CHECK(plain.read_depth == 8);
  CHECK(plain.gid_index == 5);
  CHECK(location(plain) == "n1 mlx5_0:1 10.0.0.1");
  const Endpoint capped = port_endpoint(choose_gid(port, {}), {.mtu = 512, .read_depth = 2}, "n1");
  CHECK(capped.mtu == 512);
  CHECK(capped.read_depth == 2);
}

}  // namespace
}  // namespace rdzv::verbs
