#include "proto/roster.hpp"

#include <algorithm>
#include <map>

#include "common/text.hpp"

namespace rdzv {
namespace {

constexpr size_t kLongestDaemonName = 1024;

bool is_plausible(const mesh::Daemon& daemon) {
  return daemon.name.size() <= kLongestDaemonName && daemon.name == printable(daemon.name) &&
         daemon.addresses.size() <= mesh::kMostAddresses + 1;
}

}  // namespace

bool Roster::is_sound() const {
  uint64_t count = 0;
  for (const Host& host : hosts) {
    if (!host.ranks.is_within(size) || host.ranks.count() != host.pids.size()) return false;
    if (host.pids.empty() || !is_plausible(host.daemon)) return false;
    count += host.pids.size();
  }
  if (id == 0 || size == 0 || count != size || !is_plausible(root)) return false;
  if (former_roots.size() > kMostFormerRoots || !std::ranges::all_of(former_roots, is_plausible)) {
    return false;
  }
  std::vector<bool> seen(size);
  for (const Host& host : hosts) {
    for (const Rank rank : host.ranks.list()) {
      if (seen[rank]) return false;
      seen[rank] = true;
    }
  }
  if (!descent) return true;
  return descent->survivors.is_within(descent->newcomers.empty() ? kLargestJob : size) &&
         descent->survivors.count() + descent->newcomers.size() == size;
}

size_t Roster::footprint() const {
  const auto of = [](const mesh::Daemon& daemon) {
    return daemon.name.capacity() + daemon.addresses.capacity() * sizeof(Address);
  };
  size_t bytes = sizeof(Roster) + job.capacity() + of(root) + hosts.capacity() * sizeof(Host);
  if (descent) {
    bytes += descent->survivors.footprint() + descent->newcomers.capacity() * sizeof(mesh::Seat);
  }
  for (const mesh::Daemon& former : former_roots) bytes += 2 * sizeof former + of(former);
  for (const Host& host : hosts) {
    bytes += 96 + of(host.daemon) + host.ranks.footprint() + 4 * host.pids.capacity();
  }
  return bytes;
}

std::vector<mesh::HostIndex> Roster::placement() const {
  std::vector<mesh::HostIndex> by_rank(size);
  for (mesh::HostIndex host = 0; host < hosts.size(); host++) {
    for (const auto [first, count] : hosts[host].ranks.ranges()) {
      std::fill_n(by_rank.begin() + first, count, host);
    }
  }
  return by_rank;
}

mesh::HostIndex Roster::host_of(Rank rank) const {
  const auto has_it = [&](const Host& host) { return host.ranks.has(rank); };
  return std::find_if(hosts.begin(), hosts.end(), has_it) - hosts.begin();
}

std::vector<uint32_t> Roster::pids() const {
  std::vector<uint32_t> by_rank(size);
  for (const Host& host : hosts) {
    size_t next = 0;
    for (const Rank rank : host.ranks.list()) by_rank[rank] = host.pids[next++];
  }
  return by_rank;
}

std::optional<Rank> Roster::Descent::rank_of(Rank earlier) const {
  if (!survivors.has(earlier)) return std::nullopt;
  return newcomers.empty() ? survivors.count_below(earlier) : earlier;
}

Roster Roster::select(const std::vector<Rank>& ranks) const {
  Roster part{0, job, static_cast<uint32_t>(ranks.size()), root};
  const std::vector<mesh::HostIndex> by_rank = placement();
  const std::vector<uint32_t> pid_of = pids();
  std::map<mesh::HostIndex, size_t> places;
  for (Rank rank = 0; rank < part.size; rank++) {
    const mesh::HostIndex from = by_rank[ranks[rank]];
    const auto [place, added] = places.try_emplace(from, part.hosts.size());
    if (added) part.hosts.push_back({hosts[from].daemon, hosts[from].pid_space});
    part.hosts[place->second].ranks.append(rank);
    part.hosts[place->second].pids.push_back(pid_of[ranks[rank]]);
  }
  return part;
}

Bytes encode_roster(const Roster& roster) {
  Rope out;
  wire::Writer writer(out);
  Roster::fields(roster, writer);
  return Bytes(out.flatten());
}

Bytes encode_roster(const Roster& head, size_t count, const Rope& hosts) {
  Rope out;
  wire::Writer writer(out);
  writer(head.id, head.job, head.size, head.root, head.descent, count);
  out.append(hosts);
  return Bytes(out.flatten());
}

Roster decode_roster(const Bytes& bytes) {
  wire::Reader reader(bytes);
  Roster roster;
  Roster::fields(roster, reader);
  if (!roster.is_sound()) throw ParseError("the job's roster is malformed");
  return roster;
}

Placement placement_in(const Bytes& roster) {
  const Roster decoded = decode_roster(roster);
  Placement placement{{}, decoded.placement()};
  for (const Roster::Host& host : decoded.hosts) placement.hosts.push_back({host.daemon.name});
  return placement;
}

}  // namespace rdzv
