#include "client/launch/hosts.hpp"

#include <arpa/inet.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace rdzv {
namespace {

constexpr uint16_t kFirstUnprivilegedPort = 1024;
constexpr size_t kLongestLabel = 63;

// The resolver also takes the old forms of an address, such as 127.1.
std::optional<Address> address_of(const std::string& host) {
  sockaddr_in old{.sin_family = AF_INET};
  if (inet_aton(host.c_str(), &old.sin_addr) == 0) return Address::from_literal(host);
  return Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&old));
}

// Why no daemon can be reached at `address`, or null.
const char* flaw_in(const Address& address, bool among_others) {
  // Alone, a wildcard means the local daemon. Among others it would be another host for each
  // reader.
  if (address.is_wildcard()) {
    return among_others ? "is the wildcard address, which every host takes for itself" : nullptr;
  }
  const uint8_t first = address.ip[address.is_v4() ? 12 : 0];
  if (address.is_v4() && first == 0) {
    return "is only a number, and a port goes after a host, as in node1:7477";
  }
  if (address.is_v4() ? (first & 0xf0) == 0xe0 : first == 0xff) return "is a multicast address";
  if (address == Address::from_literal("255.255.255.255")) return "is the broadcast address";
  // This host's own is never dialled.
  if (!address.is_link_local() || std::ranges::count(interface_addresses(), address) > 0)
    return nullptr;
  return "is a link-local address, which every interface may have";
}

const char* flaw_in(const std::string& host, bool among_others) {
  if (const auto address = address_of(host)) return flaw_in(*address, among_others);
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

// Throws ParseError for the first entry that cannot be a host.
void check_hosts(const std::vector<HostSlots>& entries) {
  const bool several = std::ranges::any_of(
      entries, [&](const HostSlots& entry) { return entry.host.host != entries[0].host.host; });
  for (const HostSlots& entry : entries) {
    if (const char* flaw = flaw_in(entry.host.host, several)) {
      throw ParseError(fmt::format("{} cannot be a host: it {}", quote(entry.host.host), flaw));
    }
  }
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
  check_hosts(entries);
  return entries;
}

// A file is kept, and shared with other programs. A job needs only its root, which is checked then.
std::vector<HostSlots> from_file(const std::string& path, std::vector<std::string>* warnings) {
  std::string warning;
  std::vector<HostSlots> entries = load_host_file(path, &warning);
  try {
    if (warning.empty()) check_hosts(entries);
  } catch (const ParseError& error) {
    warning = fmt::format("{}: {}", printable(path), error.what());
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

// How many consecutive ranks a node gets before the next has its turn; 0 if that is not known.
uint64_t ranks_per_turn(const Environment& environment) {
  // Each component of a heterogeneous step has its own distribution.
  if (environment["SLURM_HET_SIZE"]) return 0;
  const std::string all = lower(environment["SLURM_DISTRIBUTION"].value);
  const std::string method = all.substr(0, all.find_first_of(":,="));
  if (method.empty() || method == "*" || method == "block") return kDefaultMaxRanks;
  // Past the nodes' CPUs, cyclic starts a second cycle, which the counts do not show.
  if (method == "cyclic") return environment["SLURM_OVERCOMMIT"] ? 0 : 1;
  return method == "plane" ? parse_number(environment["SLURM_DIST_PLANESIZE"].value) : 0;
}

// The node of each rank of a Slurm step. Empty unless it is certain. Throws ParseError.
std::vector<uint32_t> place_ranks(const Launch& step, const Environment& environment) {
  const size_t nodes = step.placement.hosts.size();
  const uint64_t size = parse_number(step.size.value, kDefaultMaxRanks);
  if (nodes == 1) return std::vector<uint32_t>(size, 0);
  const auto counts = expand_task_counts(environment["SLURM_STEP_TASKS_PER_NODE"].value);
  const uint64_t per_turn = ranks_per_turn(environment);
  const uint64_t total = std::accumulate(counts.begin(), counts.end(), uint64_t{0});
  if (size == 0 || per_turn == 0 || counts.size() != nodes || total != size) return {};
  std::vector<std::pair<uint64_t, uint32_t>> turns;
  for (uint32_t node = 0; node < nodes; node++) {
    for (uint32_t i = 0; i < counts[node]; i++) turns.emplace_back(i / per_turn, node);
  }
  std::ranges::sort(turns);
  // Slurm tells a task the truth about its own node, which checks what was derived.
  const uint32_t own = turns[parse_number(step.rank.value, size - 1)].second;
  std::vector<uint32_t> host_of;
  std::vector<Rank> neighbours;
  for (const auto& [turn, node] : turns) {
    if (node == own) neighbours.push_back(host_of.size());
    host_of.push_back(node);
  }
  const Given derived{fmt::format("{}", fmt::join(neighbours, ","))};
  if (disagree(step.node, {std::to_string(own)}) || disagree(environment["SLURM_GTIDS"], derived))
    return {};
  return host_of;
}

}  // namespace

std::vector<HostSlots> read_hosts(const Given& list, const Given& file,
                                  std::vector<std::string>* warnings) {
  if (list && file) {
    throw Error(RDZV_INVALID_ARGUMENT,
                fmt::format("{} and {} exclude each other; give one", list.source, file.source));
  }
  if (file) return from_file(file.value, warnings);
  return list ? parse_given(list, from_list) : std::vector<HostSlots>();
}

HostPort read_host(const Given& given) {
  return parse_given(given, [](const std::string& text) {
    if (const char* mistake = mistake_in(trim(text))) throw ParseError(quote(text) + " " + mistake);
    HostPort host = HostPort::parse(text);
    check_hosts({{host}});
    return host;
  });
}

bool names_itself(const std::string& host) {
  if (const auto address = address_of(host))
    return address->is_loopback() || address->is_wildcard();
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

void add_slurm_hosts(Launch& step, const Environment& environment) {
  const Given list = environment["SLURM_STEP_NODELIST"];
  try {
    std::vector<HostPort>& hosts = step.placement.hosts = expand_host_list(list.value);
    step.on_one_host = std::count(hosts.begin(), hosts.end(), hosts[0]) == std::ssize(hosts);
    if (step.on_one_host) {
      hosts.resize(1);
    } else {
      step.root = {hosts[0].text(), list.source};
    }
    step.placement.host_of = place_ranks(step, environment);
  } catch (const ParseError&) {
    // The placement is a courtesy. A damaged list is reported if its root is ever needed.
    if (step.placement.hosts.empty()) step.root = list;
  }
}

}  // namespace rdzv
