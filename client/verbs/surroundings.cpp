#include "client/verbs/surroundings.hpp"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <linux/if_packet.h>
#include <sched.h>

#include <algorithm>
#include <bit>
#include <fstream>
#include <sstream>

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
  uint64_t limit = 0;
  if (!(setting >> limit)) return table;
  table.limit = limit;
  std::ifstream statistics(ipv4 ? "/proc/net/stat/arp_cache" : "/proc/net/stat/ndisc_cache");
  std::string heading;
  std::getline(statistics, heading) >> std::hex >> table.entries;
  return table;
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
