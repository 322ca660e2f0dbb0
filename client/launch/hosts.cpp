#include "client/launch/hosts.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "common/text.hpp"
#include "proto/host_list.hpp"

namespace rdzv {
namespace {

constexpr uint16_t kFirstUnprivilegedPort = 1024;
constexpr size_t kLongestLabel = 63;

// Why no daemon can be reached at `address`, or null.
const char* flaw_in(const Address& address) {
  const uint8_t first = address.ip[address.is_v4() ? 12 : 0];
  if (address.is_v4() ? (first & 0xf0) == 0xe0 : first == 0xff) return "is a multicast address";
  if (address == Address::from_literal("255.255.255.255")) return "is the broadcast address";
  if (!address.is_link_local()) return nullptr;
  // This host's own is never dialled.
  const bool own = std::ranges::count(interface_addresses(), address) > 0;
  return own ? nullptr : "is a link-local address, which every interface may have";
}

const char* flaw_in(const std::string& host) {
  if (const auto address = Address::from_literal(host)) return flaw_in(*address);
  // The resolver also takes the old forms of an address, such as 127.1.
  if (in_addr old{}; inet_aton(host.c_str(), &old) != 0) {
    const sockaddr_in socket{.sin_family = AF_INET, .sin_addr = old};
    const auto address = Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&socket));
    if (!address || address->is_wildcard()) return nullptr;
    return address->ip[12] == 0 ? "is only a number, and a port goes after a host, as in node1:7477"
                                : flaw_in(*address);
  }
  if (host.find_first_not_of("0123456789.") == std::string::npos) {
    return "is not an IPv4 address, which is four numbers from 0 to 255";
  }
  if (host.starts_with('-')) return "starts with a hyphen, like an option";
  if (host.starts_with('.') || host.find("..") != std::string::npos) {
    return "has an empty part, as an unset shell variable leaves";
  }
  const auto too_long = [](std::string_view part) { return part.size() > kLongestLabel; };
  return std::ranges::any_of(split(host, '.'), too_long) ? "has a part of over 63 bytes" : nullptr;
}

// Alone, a wildcard means the local daemon. Among others it would be another host for each reader.
std::string objection_to(const HostPort& host, bool among_others) {
  const auto address = Address::from_literal(host.host);
  const char* flaw = among_others && address && address->is_wildcard()
                         ? "is the wildcard address, which every host takes for itself"
                         : flaw_in(host.host);
  return flaw == nullptr ? "" : fmt::format("{} cannot be a host: it {}", quote(host.host), flaw);
}

bool has_several_hosts(const std::vector<HostSlots>& entries) {
  return std::ranges::any_of(
      entries, [&](const HostSlots& entry) { return entry.host.host != entries[0].host.host; });
}

std::vector<HostSlots> from_list(std::string_view list) {
  std::vector<HostSlots> entries;
  for (HostPort& host : expand_host_list(list)) {
    // To mpirun, "node1:8" is eight slots.
    if (host.port != 0 && host.port < kFirstUnprivilegedPort) {
      throw ParseError(fmt::format(
          "{} looks like a number of slots, but in a host list it would be a port; give slots in a "
          "host file, or a port below {} as part of the root",
          quote(host.text()), kFirstUnprivilegedPort));
    }
    entries.push_back({std::move(host)});
  }
  const bool several = has_several_hosts(entries);
  for (const HostSlots& entry : entries) {
    const std::string objection = objection_to(entry.host, several);
    if (!objection.empty()) throw ParseError(objection);
  }
  return entries;
}

// A file is kept, and shared with other programs. A job needs only its root, which is checked then.
std::vector<HostSlots> from_file(const std::string& path, std::vector<std::string>* warnings) {
  std::string warning;
  std::vector<HostSlots> entries = load_host_file(path, &warning);
  const bool several = has_several_hosts(entries);
  for (const HostSlots& entry : entries) {
    if (!warning.empty()) break;
    const std::string objection = objection_to(entry.host, several);
    if (!objection.empty()) warning = fmt::format("{}: {}", printable(path), objection);
  }
  if (warnings != nullptr && !warning.empty()) warnings->push_back(warning);
  return entries;
}

// What people write for a root that is not HOST[:PORT], or null.
const char* mistake_in(std::string_view root) {
  constexpr size_t kNone = std::string_view::npos;
  if (root.find("://") != kNone) return "is a URL; give only its HOST[:PORT]";
  if (root.find('@') != kNone) return "names a user; give only HOST[:PORT]";
  if (root.find('/') != kNone) return "is a path or a network; give one host, as HOST[:PORT]";
  if (root.find('%') != kNone) return "has a zone, which means nothing on other hosts";
  const size_t bracket = root.find('[');
  if (root.find_first_of(", \t\n") != kNone || (bracket != 0 && bracket != kNone)) {
    return "is a list, but a root is one host; give its first";
  }
  return nullptr;
}

}  // namespace

std::vector<HostSlots> read_hosts(const Given& list, const Given& file,
                                  std::vector<std::string>* warnings) {
  if (list && file) {
    throw Error(RDZV_INVALID_ARGUMENT,
                fmt::format("{} and {} exclude each other; give one", list.source, file.source));
  }
  if (file) return from_file(file.value, warnings);
  if (!list) return {};
  try {
    return from_list(list.value);
  } catch (const TooManyHosts& error) {
    throw Error(RDZV_TOO_LARGE, fmt::format("{}: {}", list.source, error.what()));
  } catch (const ParseError& error) {
    throw Error(RDZV_INVALID_ARGUMENT, fmt::format("{}: {}", list.source, error.what()));
  }
}

HostPort read_host(const Given& given) {
  std::string objection;
  try {
    HostPort host = HostPort::parse(given.value);
    objection = objection_to(host, false);
    if (objection.empty()) return host;
  } catch (const ParseError& error) {
    const char* mistake = mistake_in(trim(given.value));
    objection = mistake == nullptr ? error.what() : quote(given.value) + " " + mistake;
  }
  throw Error(RDZV_INVALID_ARGUMENT, fmt::format("{}: {}", given.source, objection));
}

bool names_itself(const std::string& host) {
  if (const auto address = Address::from_literal(host)) {
    return address->is_loopback() || address->is_wildcard();
  }
  if (in_addr old{}; inet_aton(host.c_str(), &old) != 0) {
    return old.s_addr == 0 || ntohl(old.s_addr) >> 24 == 127;
  }
  constexpr std::array kNames{"localhost", "localhost4", "localhost6", "ip6-localhost",
                              "ip6-loopback"};
  return std::ranges::count(kNames, short_name(host)) > 0 || lower(host).ends_with(".localhost");
}

std::string short_name(std::string_view host) { return lower(host.substr(0, host.find('.'))); }

Placement place_in_order(const std::vector<HostSlots>& entries, uint32_t size) {
  Placement placement;
  std::unordered_map<std::string, uint32_t> index;
  for (const HostSlots& entry : entries) {
    const auto [known, added] = index.emplace(lower(entry.host.text()), index.size());
    if (added) placement.hosts.push_back(entry.host);
    placement.host_of.insert(placement.host_of.end(), entry.slots, known->second);
  }
  // Among real hosts, nobody can tell which one that is.
  const auto is_vague = [](const HostPort& host) { return names_itself(host.host); };
  if (!std::ranges::all_of(placement.hosts, is_vague) &&
      std::erase_if(placement.hosts, is_vague) > 0) {
    return {placement.hosts};
  }
  if (placement.hosts.size() == 1 && size <= kDefaultMaxRanks) placement.host_of.assign(size, 0);
  if (placement.host_of.size() != size) placement.host_of.clear();
  return placement;
}

bool belongs_elsewhere(const Placement& placement, Rank rank) {
  if (rank >= placement.host_of.size()) return false;
  const std::string here = short_name(local_hostname());
  const auto is_here = [&](const HostPort& host) { return short_name(host.host) == here; };
  return !is_here(placement.hosts[placement.host_of[rank]]) &&
         std::any_of(placement.hosts.begin(), placement.hosts.end(), is_here);
}

}  // namespace rdzv
