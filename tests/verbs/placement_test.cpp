// The choice of ports on made-up results of probes, for jobs too large or too odd for tests/fabric.
#include "client/verbs/choice/placement.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>

#include "client/verbs/choice/explanation.hpp"
#include "client/verbs/choice/messages.hpp"
#include "proto/result_table.hpp"
#include "tests/verbs/samples.hpp"

namespace rdzv::verbs {
namespace {

using Peers = std::optional<std::vector<Rank>>;

// Hosts with a subnet for each port. Ranks are numbered host by host, and each is beside the port
// at its position.
struct Site {
  unsigned hosts = 2;
  unsigned ranks_each = 2;
  unsigned ports = 4;
  size_t rails = 1;
  std::function<Peers(Rank)> peers = [](Rank) { return Peers(); };

  Cluster cluster() const {
    Cluster made;
    made.rails = rails;
    for (Rank rank = 0; rank < hosts * ranks_each; rank++) {
      std::string row(ports, '7');
      row[rank % ranks_each % ports] = '2';
      made.add_rank(std::to_string(rank / ranks_each), "", {.rows = {row}}, peers(rank));
    }
    for (unsigned host = 0; host < hosts; host++) {
      PortList& list = made.lists[host];
      list.host = fmt::format("n{}", host);
      for (uint32_t port = 0; port < ports; port++) {
        list.ports.push_back({fmt::format("mlx5_{}", port), 1, 400'000, 1});
        const std::string address = fmt::format("10.{}.{}.{}", port, host / 250, host % 250);
        list.entries.push_back({port, RDZV_VERBS_ROCE_V2, ip(address.c_str()), 17, 112});
      }
    }
    made.number_addresses();
    return made;
  }
};

struct End {
  uint32_t host;
  uint32_t port;
};
using Wiring = std::function<bool(End, End)>;

bool routed(End, End) { return true; }
bool separate_rails(End a, End b) { return a.port == b.port; }

std::vector<Probe> probed(const Cluster& cluster, const Wiring& reaches) {
  const auto end = [&](AddressId id) { return End{cluster.host(id), cluster.entry(id).port}; };
  std::vector<Probe> probes;
  for (const AddressPair& pair : all_pairs(cluster)) {
    const bool reached =
        reaches(end(pair.first), end(pair.second)) && reaches(end(pair.second), end(pair.first));
    probes.push_back({pair, reached ? Reach::kReached : Reach::kSilent});
  }
  return probes;
}

// A word for each rank, with a digit for each rail.
std::string placed(const Cluster& cluster, const Wiring& reaches) {
  std::vector<std::string> words;
  for (const std::vector<AddressId>& own : place(cluster, probed(cluster, reaches)).assignment) {
    std::string& word = words.emplace_back(own.empty() ? "-" : "");
    for (const AddressId id : own) word += std::to_string(cluster.entry(id).port);
  }
  return fmt::to_string(fmt::join(words, " "));
}

TEST_CASE("ranks keep their own ports if all reach each other, and share one of separate rails") {
  CHECK(placed(Site{.ranks_each = 5}.cluster(), routed) == "0 1 2 3 0 0 1 2 3 0");
  CHECK(placed(Site().cluster(), separate_rails) == "0 0 0 0");
  CHECK(placed(Site{.rails = 3}.cluster(), separate_rails) == "012 012 012 012");
}

TEST_CASE("a rank never takes a slower port to be near it or alone on it") {
  Cluster cluster = Site{.hosts = 1, .ranks_each = 2, .ports = 2}.cluster();
  cluster.lists[0].ports[0].rate_mbps = 100'000;
  CHECK(placed(cluster, routed) == "1 1");
}

TEST_CASE("groups that are not to connect spread over separate rails") {
  Site site{.hosts = 3, .ranks_each = 3};
  site.peers = [](Rank rank) { return Peers{{(rank + 3) % 9}}; };
  CHECK(placed(site.cluster(), separate_rails) == "0 1 2 0 1 2 0 1 2");
  site.peers = [](Rank rank) { return rank == 4 ? Peers() : Peers{{(rank + 3) % 9}}; };
  CHECK(placed(site.cluster(), separate_rails) == "0 0 0 0 0 0 0 0 0");
}

TEST_CASE("clients need to reach only their server") {
  Site site{.hosts = 9, .ranks_each = 1, .ports = 1};
  const Wiring star = [](End a, End b) { return a.host == 0 || b.host == 0; };
  site.peers = [](Rank rank) { return rank == 0 ? Peers(std::vector<Rank>()) : Peers{{0}}; };
  CHECK(placed(site.cluster(), star) == "0 0 0 0 0 0 0 0 0");
  site.peers = [](Rank rank) { return rank == 0 ? Peers() : Peers{{0}}; };
  CHECK(placed(site.cluster(), star) == "0 0 0 0 0 0 0 0 0");
}

TEST_CASE("a port with no route is passed over, and a host with none puts all on one subnet") {
  const Cluster cluster = Site{.hosts = 7}.cluster();
  const Wiring one_port = [](End a, End b) { return a.host != 3 || a.port != 1 || b.port == 1; };
  CHECK(placed(cluster, one_port) == "0 1 0 1 0 1 0 2 0 1 0 1 0 1");
  const Wiring one_host = [](End a, End b) { return a.host != 3 || a.port == b.port; };
  CHECK(placed(cluster, one_host) == "0 0 0 0 0 0 0 0 0 0 0 0 0 0");
}

TEST_CASE("the ranks of a host keep to ports that reach each other") {
  const Cluster cluster = Site{.ranks_each = 3, .ports = 3}.cluster();
  CHECK(placed(cluster, [](End a, End b) { return a.host + b.host > 0; }) == "0 0 0 0 1 2");
  const Wiring first_is_deaf = [](End a, End b) { return a.host + b.host + a.port > 0; };
  CHECK(placed(cluster, first_is_deaf) == "1 1 2 0 1 2");
}

TEST_CASE("hosts that are cut off are named, wherever they are in a large job") {
  const Cluster cluster = Site{.hosts = 100}.cluster();
  const std::vector<Probe> probes = probed(
      cluster, [](End a, End b) { return a.host == b.host || (a.host != 0 && a.host != 50); });
  const Error error =
      explain(cluster, probes, place(cluster, probes).obstacle.value_or(Obstacle{0, {9}}));
  CHECK(error.ranks == RankSet{0, 1, 100, 101});
  check_mentions(error.message, "(n0, n50) reaches the others: n0 mlx5_0:1 10.0.0.0 and n");
}

TEST_CASE("every group of named peers is probed across, however many partners its hosts have") {
  Site site{.hosts = 40, .ranks_each = 1, .ports = 1};
  // Two sets in which all name all, and one link between them.
  site.peers = [](Rank rank) {
    std::vector<Rank> peers(20);
    std::iota(peers.begin(), peers.end(), rank / 20 * 20);
    if (rank == 19) peers.push_back(39);
    return peers;
  };
  const Cluster cluster = site.cluster();
  const Wiring halves = [](End a, End b) { return a.host / 20 == b.host / 20; };
  CHECK(place(cluster, probed(cluster, halves)).obstacle);
}

TEST_CASE("a list's entry goes by the rank's position, and is never swapped for another") {
  Cluster cluster = Site{.rails = 2}.cluster();
  for (Cluster::Member& member : cluster.ranks)
    member.preference = {.rows = {"---0", "--0-", "-0--", "0---"}, .named = true};
  CHECK(placed(cluster, routed) == "32 10 32 10");
  CHECK(placed(cluster, separate_rails) == "- 10 - 10");
}

TEST_CASE("at 16,384 ranks a port tries 39 others, and a rank receives under 4 MiB") {
  constexpr unsigned kHosts = 2048;
  const Cluster cluster = Site{.hosts = kHosts, .ranks_each = 8, .ports = 8}.cluster();
  const uint32_t host = 777;
  size_t ends = 0;
  for (const auto& [a, b] : pairs_of(cluster, likeliest_assignment(cluster), host))
    ends += (cluster.host(a) == host ? 1 : 0) + (cluster.host(b) == host ? 1 : 0);
  CHECK(ends == 8 * 39);

  // The longest of everything: InfiniBand, with a front end and four ports that manage NVLink.
  PortList list{.host = "gpu-h100-rack17-node2047", .qkey = INT32_MAX};
  for (uint32_t port = 0; port < 13; port++) {
    list.ports.push_back({fmt::format("mlx5_{}", port), 1, 400'000});
    if (port >= 8) continue;
    list.entries.push_back({.port = port,
                            .gid = ip("fe80::a088:c203:10a4:5b6e"),
                            .qp_num = kLargest24Bit,
                            .lid = 40'000,
                            .pkey = 0xffff});
  }
  const RankProfile profile{host_key_of("n"), list_key_of(list), {{"2777888888777"}, false, 7}};
  fields::Members members = to_members(profile);
  members.emplace_back(kMarker, "2");
  const auto in_table = [](const std::string& text) {
    return 16 + table_layout::padded(text.size());
  };
  const uint64_t for_each_host =
      8 * in_table(json::object(members)) + in_table(to_json(list)) + 15 * in_table("0");
  CHECK(kHosts * for_each_host < 4 << 20);
  MESSAGE("bytes: ", kHosts * for_each_host);
}

TEST_CASE("a profile and a list of ports read back the same") {
  const RankProfile profile{
      host_key_of("n"), list_key_of({}), {{"0-", "-0"}, true, 5}, {{1, 2}}, true, false,
      {2, 3, true}};
  const std::string text = json::object(to_members(profile));
  CHECK(json::object(to_members(parse_profile(json::parse(text), 3))) == text);
  CHECK_THROWS_AS(parse_profile(json::parse(text), 2), ParseError);

  PortList list = Site().cluster().lists[1];
  list.unusable = "its state is DOWN";
  list.entries[1] = {3, RDZV_VERBS_INFINIBAND, ip("fe80::1"), 9, 0, 7, 0x8001, true};
  CHECK(to_json(parse_port_list(json::parse(to_json(list)))) == to_json(list));
  list.entries[1].port = 4;
  CHECK_THROWS_AS(parse_port_list(json::parse(to_json(list))), ParseError);
}

}  // namespace
}  // namespace rdzv::verbs
