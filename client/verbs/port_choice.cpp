#include "client/verbs/port_choice.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>

namespace rdzv::verbs {
namespace {

constexpr uint16_t kUnassignedLid = 0xffff;

AddressKind preference(const Gid& gid) { return kind_of(gid.link, gid.address); }

// On InfiniBand, an entry that is not assigned may still have the subnet's prefix.
bool is_blank(const Gid& gid) {
  const auto* first = gid.address.ip.begin() + (gid.link == RDZV_VERBS_INFINIBAND ? 8 : 0);
  return std::all_of(first, gid.address.ip.end(), [](uint8_t byte) { return byte == 0; });
}

// An index is nearly always meant for RoCE, and a site's may have been meant for other adapters.
bool index_holds(const Port& port, const PortSpec& spec) {
  if (!spec.gid_index) return false;
  if (port.ethernet && !spec.gid_index_of_site) return true;
  return std::ranges::any_of(
      port.gids, [&](const Gid& gid) { return gid.index == *spec.gid_index && !is_blank(gid); });
}

std::string list_gids(const Port& port) {
  std::vector<std::string> entries;
  entries.reserve(port.gids.size());
  for (const Gid& gid : port.gids) {
    entries.push_back(fmt::format("{} is {} {}{}", gid.index, link_name(gid.link),
                                  gid.address.host(),
                                  gid.foreign ? " of another network namespace" : ""));
  }
  return entries.empty() ? "it has none" : fmt::to_string(fmt::join(entries, ", "));
}

std::string no_gid_problem(const Port& port, const PortSpec& spec) {
  if (!port.gids.empty() && std::ranges::all_of(port.gids, &Gid::foreign)) {
    return "none of its GIDs is an address of this network namespace. Give the container an "
           "interface on that port, such as a macvlan or a virtual function, or the host's network";
  }
  const char* own = std::ranges::any_of(port.gids, &Gid::foreign) ? " of its own" : "";
  if (index_holds(port, spec))
    return fmt::format("it has no GID {}{} ({})", *spec.gid_index, own, list_gids(port));
  if (spec.subnet)
    return fmt::format("it has no GID{} in {} ({})", own, spec.subnet_text, list_gids(port));
  return "it has no GID. Give its network interface an IP address";
}

std::string list_pkeys(const std::vector<uint16_t>& pkeys) {
  std::vector<std::string> entries;
  for (size_t index = 0; index < pkeys.size(); index++) {
    if (partition_of(pkeys[index]) != 0)
      entries.push_back(fmt::format("{} is {:#06x}", index, pkeys[index]));
  }
  return entries.empty() ? "it has none" : fmt::to_string(fmt::join(entries, ", "));
}

}  // namespace

std::string port_name(const Port& port) {
  return port.number == 0 ? port.device : fmt::format("{}:{}", port.device, port.number);
}

bool is_named(const Port& port, const DeviceName& name) {
  return port.device == name.device &&
         (name.port == 0 || port.number == 0 || port.number == name.port);
}

bool settles(const PartitionSpec& spec, uint16_t index, uint16_t key) {
  if (partition_of(key) == 0) return false;
  if (spec.index) return index == *spec.index;
  return is_full_member(key) && (!spec.key || partition_of(key) == partition_of(*spec.key));
}

Partition choose_partition(const std::vector<uint16_t>& pkeys, const PartitionSpec& spec) {
  // A limited member will do if there is no full one: it can still talk to a full member.
  for (const uint16_t overlooked : {0, 0x8000}) {
    for (size_t index = 0; index < pkeys.size(); index++) {
      if (settles(spec, index, pkeys[index] | overlooked))
        return {static_cast<uint16_t>(index), pkeys[index]};
    }
  }
  if (!spec.index && !spec.key) return {};
  return {
      .problem =
          spec.index
              ? fmt::format("it has no partition key at index {} ({})", *spec.index,
                            list_pkeys(pkeys))
              : fmt::format(
                    "it has no partition key {:#06x} ({}). The subnet manager decides which it has",
                    *spec.key, list_pkeys(pkeys))};
}

const char* state_name(ibv_port_state state) {
  switch (state) {
    case IBV_PORT_DOWN: return "DOWN";
    case IBV_PORT_INIT: return "INIT";
    case IBV_PORT_ARMED: return "ARMED";
    case IBV_PORT_ACTIVE: return "ACTIVE";
    case IBV_PORT_ACTIVE_DEFER: return "ACTIVE_DEFER";
    default: return "UNKNOWN";
  }
}

std::string state_problem(const Port& port) {
  if (!port.fault.empty()) return port.fault;
  // A port that waits for a subnet manager stays in INIT, perhaps with the LID that it once had.
  const bool unmanaged = port.state == IBV_PORT_INIT || port.lid == 0 || port.lid == kUnassignedLid;
  if (!port.ethernet && unmanaged && port.state != IBV_PORT_DOWN) {
    return fmt::format(
        "its state is {} and its LID is {}, so no subnet manager has configured it. Is opensm "
        "running on the fabric?",
        state_name(port.state), port.lid);
  }
  if (port.state == IBV_PORT_ACTIVE) return "";
  return fmt::format("its state is {}. Check the cable and {}", state_name(port.state),
                     port.ethernet ? "that its network interface is up" : "the switch");
}

std::vector<Choice> usable_addresses(const Port& port, const PortSpec& spec) {
  const bool by_index = index_holds(port, spec);
  std::vector<Gid> gids = port.gids;
  std::erase_if(gids, [&](const Gid& gid) {
    if (is_blank(gid) || gid.foreign) return true;
    return by_index ? gid.index != spec.gid_index
                    : spec.subnet && !spec.subnet->contains(gid.address);
  });
  std::ranges::sort(gids, {}, [](const Gid& gid) {
    return std::tuple(gid.index > UINT8_MAX, preference(gid), gid.index);
  });
  Choice best{.port = &port,
              .gid = {.link = port.ethernet ? RDZV_VERBS_ROCE_V2 : RDZV_VERBS_INFINIBAND},
              .partition = choose_partition(port.pkeys, spec.partition),
              .problem = state_problem(port)};
  if (!gids.empty()) best.gid = gids[0];
  if (gids.empty() && best.problem.empty()) best.problem = no_gid_problem(port, spec);
  if (best.gid.index > UINT8_MAX && best.problem.empty()) {
    best.problem =
        fmt::format("its GID {} is past the last that verbs can use, 255", best.gid.index);
  }
  if (best.problem.empty()) best.problem = best.partition.problem;
  std::vector<Choice> choices{best};
  // The other GIDs of an InfiniBand port lead to the same place.
  if (!best.problem.empty() || !port.ethernet) return choices;
  for (size_t i = 1; i < gids.size() && gids[i].index <= UINT8_MAX; i++)
    choices.push_back({&port, gids[i], best.partition});
  return choices;
}

Choice choose_gid(const Port& port, const PortSpec& spec) {
  return usable_addresses(port, spec)[0];
}

PortSpec narrowed_to(const std::string& device, PortSpec spec, uint32_t local_rank) {
  std::vector<DeviceName>& list = spec.devices;
  if (list.empty()) return spec;
  std::rotate(list.begin(), list.begin() + local_rank % list.size(), list.end());
  std::erase_if(list, [&](const DeviceName& name) { return name.device != device; });
  if (!list.empty()) list.resize(1);
  return spec;
}

Endpoint port_endpoint(const Choice& choice, const Tuning& tuning, const std::string& host) {
  const Port& port = *choice.port;
  Endpoint endpoint = RDZV_VERBS_ENDPOINT_INIT;
  endpoint.link = choice.gid.link;
  endpoint.flags = port.needs_grh && !port.ethernet ? RDZV_VERBS_NEEDS_GRH : 0;
  endpoint.mtu = std::min(port.mtu, tuning.mtu);
  endpoint.lid = port.ethernet ? 0 : port.lid;  // some RoCE drivers make one up
  endpoint.read_depth = std::min(port.read_depth, tuning.read_depth.value_or(kDefaultReadDepth));
  endpoint.port = port.number;
  std::copy(choice.gid.address.ip.begin(), choice.gid.address.ip.end(), endpoint.gid);
  endpoint.gid_index = choice.gid.index;
  if (!port.ethernet) endpoint.pkey = choice.partition.key;
  set_names(endpoint, host, port.device);
  return endpoint;
}

}  // namespace rdzv::verbs
