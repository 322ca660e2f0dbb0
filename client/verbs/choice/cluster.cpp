#include "client/verbs/choice/cluster.hpp"

namespace rdzv::verbs {

Endpoint PortList::endpoint(const Entry& entry) const {
  Endpoint endpoint = RDZV_VERBS_ENDPOINT_INIT;
  endpoint.qp_num = entry.qp_num;
  endpoint.qkey = qkey;
  endpoint.link = entry.link;
  endpoint.flags = entry.needs_grh ? RDZV_VERBS_NEEDS_GRH : 0;
  endpoint.lid = entry.lid;
  endpoint.pkey = entry.pkey;
  endpoint.port = ports[entry.port].number;
  std::ranges::copy(entry.gid.ip, endpoint.gid);
  set_names(endpoint, host, ports[entry.port].device);
  return endpoint;
}

void Cluster::add_rank(const std::string& host_key, const std::string& list_key,
                       Preference preference, std::optional<std::vector<Rank>> peers) {
  const auto rank = static_cast<Rank>(ranks.size());
  const uint32_t host = host_numbers_.emplace(host_key, hosts.size()).first->second;
  const uint32_t list =
      list_numbers_.emplace(std::pair(host, list_key), lists.size()).first->second;
  hosts.resize(host_numbers_.size());
  lists.resize(list_numbers_.size());
  sharers.resize(lists.size());
  const uint32_t position = preference.position.value_or(hosts[host].size());
  ranks.push_back({host, list, position, std::move(preference), std::move(peers)});
  hosts[host].push_back(rank);
  sharers[list].push_back(rank);
}

void Cluster::number_addresses() {
  first_ids_.clear();
  owners_.clear();
  for (uint32_t list = 0; list < lists.size(); list++) {
    first_ids_.push_back(owners_.size());
    owners_.insert(owners_.end(), lists[list].entries.size(), list);
  }
  for (const Member& member : ranks) {
    for (const std::string& row : member.preference.rows) {
      if (row.size() != lists[member.list].ports.size())
        throw ParseError("two ranks that share a list of ports see different ports");
    }
  }
}

std::set<AddressKind> Cluster::best_kinds() const {
  std::set<AddressKind> kinds;
  for (const PortList& list : lists) {
    for (const PortList::Port& port : list.ports) kinds.insert(port.kind);
  }
  return kinds;
}

const std::string& Cluster::row(Rank rank, size_t rail) const {
  const Member& member = ranks[rank];
  const std::vector<std::string>& rows = member.preference.rows;
  const size_t index = member.preference.named ? member.position * rails + rail : member.position;
  return rows[index % rows.size()];
}

const PortList::Entry& Cluster::entry(AddressId id) const {
  return lists[owner(id)].entries[id - first_ids_[owner(id)]];
}

}  // namespace rdzv::verbs
