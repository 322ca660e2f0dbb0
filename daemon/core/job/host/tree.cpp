#include "daemon/core/job/host/tree.hpp"

#include <algorithm>

#include "common/text.hpp"

namespace rdzv {
namespace {

// Longer lists would hold up the loop while they are read.
constexpr size_t kLargestList = 1 << 20;
constexpr Duration kLongestPatience = 5s;

std::optional<size_t> own_index(const Placement& list, Rank rank, const Self& self) {
  if (rank < list.host_of.size()) return list.host_of[rank];
  const auto short_name = [](const std::string& name) {
    return lower(name.substr(0, name.find('.')));
  };
  const std::string own = short_name(self.name());
  const auto found = std::find_if(list.hosts.begin(), list.hosts.end(), [&](const HostPort& host) {
    if (host.port != 0 && host.port != self.port()) return false;
    const std::optional<Address> literal = Address::from_literal(host.host, host.port);
    return literal ? self.is_local(*literal) : short_name(host.host) == own;
  });
  return found == list.hosts.end() ? std::nullopt : std::optional(found - list.hosts.begin());
}

}  // namespace

Locator::Bypass through_ancestors(Tunnels& tunnels, const Self& self, Uid uid,
                                  const BasicMeshRank<Bytes>& member, const HostPort& root,
                                  Duration timeout) {
  const Bytes& encoded = member.placement;
  if (!lists_hosts(encoded) || encoded.size() > kLargestList) return nullptr;
  return [&tunnels, &self, uid, encoded, rank = member.rank, root, timeout](
             Link::Owner& owner, const Address& address) -> std::unique_ptr<Link> {
    Placement list;
    try {
      wire::Reader reader(encoded, kLargestList);
      Placement::fields(list, reader);
    } catch (const ParseError&) {
      return nullptr;
    }
    size_t index = own_index(list, rank, self).value_or(0);
    if (index >= list.hosts.size()) return nullptr;
    std::vector<HostPort> path;
    while (index > self.fan_out) {
      const HostPort& ancestor = list.hosts[index = (index - 1) / self.fan_out];
      if (ancestor == root) break;
      if (is_valid_host(ancestor.host)) path.push_back(ancestor);
    }
    if (path.empty()) return nullptr;
    path.push_back(root);
    // A root answers later when more hosts call, and they should not all then dial it.
    const Duration usual = 400ms + list.hosts.size() * 4ms;
    return tunnels.open(owner, uid, path, address,
                        std::min({usual, timeout / 4, kLongestPatience}));
  };
}

uint64_t tree_of(const Bytes& placement, uint32_t size) {
  if (!lists_hosts(placement)) return 0;
  return (std::hash<std::string_view>()(placement.view()) + 2 * uint64_t{size}) | 1;
}

}  // namespace rdzv
