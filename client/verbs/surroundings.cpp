#include "client/verbs/surroundings.hpp"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <linux/if_packet.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sched.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <fstream>
#include <sstream>

#include "common/fd.hpp"
#include "common/text.hpp"

namespace rdzv::verbs {
namespace {

constexpr unsigned kMappedPrefix = 96;  // the bits before an IPv4 address

// A RoCE port has this GID for its interface even if the interface has no such address.
Address default_gid(const unsigned char* mac) {
  return {{0xfe, 0x80, 0, 0, 0, 0, 0, 0, static_cast<uint8_t>(mac[0] ^ 2), mac[1], mac[2], 0xff,
           0xfe, mac[3], mac[4], mac[5]}};
}

// Each with the length of its network's prefix.
std::optional<std::vector<Subnet>> own_gids() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return std::nullopt;
  std::vector<Subnet> gids;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (const auto address = Address::from_sockaddr(entry->ifa_addr)) {
      const Address mask = Address::from_sockaddr(entry->ifa_netmask).value_or(Address{});
      unsigned bits = address->is_v4() ? kMappedPrefix : 0;
      for (size_t byte = bits / 8; byte < mask.ip.size(); byte++)
        bits += std::popcount(mask.ip.at(byte));
      gids.push_back({address->with_port(0), bits});
    } else if (entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == AF_PACKET) {
      gids.push_back(
          {default_gid(reinterpret_cast<const sockaddr_ll*>(entry->ifa_addr)->sll_addr), 64});
    }
  }
  freeifaddrs(list);
  return gids;
}

std::optional<Route> parse_route(nlmsghdr* message) {
  auto* header = static_cast<rtmsg*>(NLMSG_DATA(message));
  const bool v4 = header->rtm_family == AF_INET;
  if ((!v4 && header->rtm_family != AF_INET6) || header->rtm_dst_len == 0) return std::nullopt;
  if (header->rtm_type != RTN_UNICAST && header->rtm_type != RTN_LOCAL) return std::nullopt;
  Route route{.local = header->rtm_type == RTN_LOCAL};
  route.destination.bits = header->rtm_dst_len + (v4 ? kMappedPrefix : 0);
  auto& ip = route.destination.base.ip;
  if (v4) ip[10] = ip[11] = 0xff;
  const size_t size = v4 ? 4 : 16;
  int left = static_cast<int>(RTM_PAYLOAD(message));
  for (rtattr* at = RTM_RTA(header); RTA_OK(at, left); at = RTA_NEXT(at, left)) {
    if (at->rta_type == RTA_DST) std::memcpy(&ip[ip.size() - size], RTA_DATA(at), size);
    if (at->rta_type == RTA_GATEWAY || at->rta_type == RTA_VIA) route.gateway = true;
    if (at->rta_type == RTA_OIF)
      std::memcpy(&route.interface, RTA_DATA(at), sizeof route.interface);
  }
  return route;
}

// Of every table, since hosts with several ports usually give each a table of its own.
std::vector<Route> read_routes() {
  const Fd kernel(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  const struct {
    nlmsghdr header;
    rtmsg body;
  } request{{.nlmsg_len = sizeof request,
             .nlmsg_type = RTM_GETROUTE,
             .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP}};
  std::vector<Route> routes;
  if (send(kernel.get(), &request, sizeof request, 0) < 0) return routes;
  std::vector<nlmsghdr> buffer(32768 / sizeof(nlmsghdr));
  while (true) {
    ssize_t left =
        TEMP_FAILURE_RETRY(recv(kernel.get(), buffer.data(), buffer.size() * sizeof(nlmsghdr), 0));
    if (left <= 0) return routes;
    for (nlmsghdr* at = buffer.data(); NLMSG_OK(at, left); at = NLMSG_NEXT(at, left)) {
      if (at->nlmsg_type != RTM_NEWROUTE) return routes;
      if (const auto route = parse_route(at)) routes.push_back(*route);
    }
  }
}

// 0 if the address is not ours.
uint32_t interface_of(const std::vector<Route>& routes, const Address& address) {
  const auto own = std::ranges::find_if(
      routes, [&](const Route& route) { return route.local && route.destination.base == address; });
  return own == routes.end() ? 0 : own->interface;
}

// By default Linux drops an ARP request that comes from one of its own addresses, and answers
// others on every interface. Two ports of a host on one link need both changed.
bool answers_own_host(uint32_t interface) {
  std::array<char, IF_NAMESIZE> name{};
  if_indextoname(interface, name.data());
  const auto setting = [&](const char* key) {
    int most = 0;
    for (const std::string_view scope : {std::string_view("all"), std::string_view(name.data())}) {
      int value = 0;
      std::ifstream(fmt::format("/proc/sys/net/ipv4/conf/{}/{}", scope, key)) >> value;
      most = std::max(most, value);
    }
    return most;
  };
  return setting("accept_local") != 0 && setting("rp_filter") != 1 &&
         (setting("arp_ignore") != 0 || setting("arp_filter") != 0);
}

bool is_solitary(const std::vector<Route>& routes, const std::vector<Port>& ports, const Port& port,
                 const Address& address) {
  const bool has_sibling = std::ranges::any_of(ports, [&](const Port& other) {
    return &other != &port && std::ranges::any_of(other.gids, [&](const Gid& gid) {
      return !gid.foreign && is_on_link(routes, address, gid.address);
    });
  });
  // IPv6 takes the other address for a loopback, and has no setting to change that.
  return has_sibling && !(address.is_v4() && answers_own_host(interface_of(routes, address)));
}

std::vector<unsigned> allowed_cpus() {
  std::vector<cpu_set_t> set(8);  // 8,192 CPUs, the most that Linux has
  const size_t size = set.size() * sizeof(cpu_set_t);
  std::vector<unsigned> cpus;
  if (sched_getaffinity(0, size, set.data()) != 0) return cpus;
  for (unsigned cpu = 0; cpu < 8 * size; cpu++) {
    if (CPU_ISSET_S(cpu, size, set.data())) cpus.push_back(cpu);
  }
  return cpus;
}

}  // namespace

void mark_foreign_gids(std::vector<Port>& ports) {
  // Interface indexes repeat between namespaces, so it is the addresses that tell.
  const auto own = own_gids();
  if (!own) return;
  for (Port& port : ports) {
    if (!port.ethernet) continue;
    for (Gid& gid : port.gids) {
      const auto found = std::ranges::find(*own, gid.address, &Subnet::base);
      gid.foreign = found == own->end();
      gid.prefix = gid.foreign ? 0 : found->bits;
    }
  }
}

void locate(std::vector<Port>& ports) {
  const std::vector<Route> routes =
      std::ranges::any_of(ports, &Port::ethernet) ? read_routes() : std::vector<Route>();
  const std::vector<unsigned> cpus = allowed_cpus();
  for (Port& port : ports) {
    if (port.number == 0) continue;
    port.near = names_any_cpu(device_attribute(port.device, "device/local_cpulist"), cpus);
    port.place = pci_place(fmt::format("/sys/class/infiniband/{}/device", port.device));
    // Such as "2.5 Gb/sec (1X SDR)". A stream reads it the same in every C locale.
    std::istringstream rate(
        device_attribute(port.device, fmt::format("ports/{}/rate", port.number)));
    rate.imbue(std::locale::classic());
    if (double gigabits = 0; rate >> gigabits)
      port.rate_mbps = static_cast<uint32_t>(gigabits * 1000);
    for (Gid& gid : port.gids) {
      if (!port.ethernet || gid.foreign) continue;
      gid.network = routed_network(routes, gid.address);
      gid.solitary = !gid.network.empty() && is_solitary(routes, ports, port, gid.address);
    }
  }
}

std::string device_attribute(const std::string& device, const std::string& path) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/sys/class/infiniband/{}/{}", device, path)), line);
  return line;
}

NeighbourTable neighbour_table(bool ipv4) {
  const char* family = ipv4 ? "ipv4" : "ipv6";
  NeighbourTable table{.setting = fmt::format("net.{}.neigh.default.gc_thresh3", family)};
  std::ifstream setting(fmt::format("/proc/sys/net/{}/neigh/default/gc_thresh3", family));
  if (uint64_t limit = 0; setting >> limit) table.limit = limit;
  std::ifstream statistics(ipv4 ? "/proc/net/stat/arp_cache" : "/proc/net/stat/ndisc_cache");
  std::string heading;
  std::getline(statistics, heading) >> std::hex >> table.entries;
  return table;
}

std::string routed_network(const std::vector<Route>& routes, const Address& address) {
  const uint32_t interface = interface_of(routes, address);
  if (interface == 0 || address.is_link_local()) return "";
  const Subnet* widest = nullptr;
  for (const Route& route : routes) {
    const Subnet& network = route.destination;
    if (route.local || route.interface != interface || !network.contains(address)) continue;
    if (widest == nullptr || network.bits < widest->bits) widest = &network;
  }
  if (widest == nullptr) return "";
  return fmt::format("{}/{}", widest->base.host(),
                     widest->bits - (address.is_v4() ? kMappedPrefix : 0));
}

bool is_on_link(const std::vector<Route>& routes, const Address& from, const Address& to) {
  const uint32_t interface = interface_of(routes, from);
  return std::ranges::any_of(routes, [&](const Route& route) {
    return !route.local && !route.gateway && route.interface == interface &&
           route.destination.contains(from) && route.destination.contains(to);
  });
}

bool names_any_cpu(const std::string& list, const std::vector<unsigned>& cpus) {
  if (list.empty()) return true;
  for (const std::string_view range : split(list, ',')) {
    const std::vector<std::string_view> ends = split(range, '-');
    const auto first = std::ranges::lower_bound(cpus, parse_number(ends.front()));
    if (first != cpus.end() && *first <= parse_number(ends.back())) return true;
  }
  return false;
}

}  // namespace rdzv::verbs
