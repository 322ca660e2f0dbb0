#include "tests/fabric/model/addresses.hpp"

#include <netinet/ip.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "tests/fabric/model/firmware.hpp"
#include "tests/fabric/model/state.hpp"

namespace model {
namespace {

constexpr uint8_t kNextIsTransport = 0x1b;      // where RoCE v2 has UDP
constexpr size_t kV4At = 12, kV4HeaderAt = 20;  // in a GID, and in the 40 bytes

// A host's ports share one table, whose entries never expire here.
bool remember_neighbour(uint32_t from, const ibv_gid& neighbour) {
  Adapter& adapter = state().adapters[from];
  for (uint32_t i = 0; i < adapter.neighbour_count; i++) {
    if (std::memcmp(adapter.neighbours[i].raw, neighbour.raw, sizeof neighbour.raw) == 0)
      return true;
  }
  const std::vector<Port>& ports = wiring().ports;
  uint32_t held = 0;
  for (uint32_t i = 0; i < ports.size(); i++) {
    if (ports[i].host == ports[from].host) held += state().adapters[i].neighbour_count;
  }
  if (held >= std::min(wiring().most_neighbours, kMostNeighbours)) return false;
  adapter.neighbours[adapter.neighbour_count++] = neighbour;
  return true;
}

int look_up(uint32_t from, const ibv_ah_attr& address, Path& path) {
  const Port& port = wiring().ports[from];
  path = {.address = address};
  if (address.port_num != 1) return EINVAL;
  if (address.is_global == 0) return port.ethernet || port.needs_grh ? EINVAL : 0;
  const ibv_gid_entry* source = port.gid_at(address.grh.sgid_index);
  if (source == nullptr) return ENODATA;
  path.source = *source;
  if (!port.ethernet) return 0;
  if (is_v4(source->gid) != is_v4(address.grh.dgid)) return EINVAL;
  if (port.state == IBV_PORT_ACTIVE && is_routed(port, path))
    return remember_neighbour(from, port.segment.base) ? 0 : ETIMEDOUT;
  const std::optional<uint32_t> to = wiring().destination(from, path);
  return to == from || (to && remember_neighbour(from, address.grh.dgid)) ? 0 : ETIMEDOUT;
}

ibv_gid mapped(uint32_t v4) {
  ibv_gid gid{.raw = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};
  std::memcpy(&gid.raw[kV4At], &v4, sizeof v4);
  return gid;
}

}  // namespace

int resolve(const ibv_context* context, const ibv_ah_attr& address, Path& path) {
  std::chrono::microseconds patience{};
  {
    const Lock lock;
    if (const int error = look_up(port_of(context), address, path); error != ETIMEDOUT)
      return error;
    patience = wiring().neighbour_time;
  }
  record(context, "no_neighbour");
  std::this_thread::sleep_for(patience);
  return ETIMEDOUT;
}

std::string global_header(const Path& path) {
  std::string bytes(sizeof(ibv_grh), '\0');
  if (path.address.is_global == 0) return bytes;
  const ibv_global_route& route = path.address.grh;
  if (is_v4(route.dgid)) {
    iphdr header{.ihl = 5, .version = 4, .ttl = route.hop_limit, .protocol = IPPROTO_UDP};
    std::memcpy(&header.saddr, &path.source.gid.raw[kV4At], sizeof header.saddr);
    std::memcpy(&header.daddr, &route.dgid.raw[kV4At], sizeof header.daddr);
    std::memcpy(&bytes[kV4HeaderAt], &header, sizeof header);
  } else {
    const bool udp = path.source.gid_type == IBV_GID_TYPE_ROCE_V2;
    const ibv_grh header{.version_tclass_flow = htobe32(6U << 28),
                         .next_hdr = udp ? uint8_t{IPPROTO_UDP} : kNextIsTransport,
                         .hop_limit = route.hop_limit,
                         .sgid = path.source.gid,
                         .dgid = route.dgid};
    std::memcpy(bytes.data(), &header, sizeof header);
  }
  return bytes;
}

}  // namespace model

using namespace model;

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* address) {
  Path path{};
  if (const int error = resolve(pd->context, *address, path)) return fail(error);
  record(pd->context, "create_ah");
  return new AddressHandle{{pd->context, pd}, path};
}

int ibv_destroy_ah(ibv_ah* handle) {
  delete static_cast<AddressHandle*>(handle);
  return 0;
}

int ibv_init_ah_from_wc(ibv_context* context, uint8_t port_number, ibv_wc* received, ibv_grh* grh,
                        ibv_ah_attr* address) {
  *address = {.dlid = received->slid, .sl = received->sl, .port_num = port_number};
  if ((received->wc_flags & IBV_WC_GRH) == 0) return 0;
  const Lock lock;
  const Port& port = wiring().ports[port_of(context)];
  ibv_grh header;
  std::memcpy(&header, grh, sizeof header);
  if (be32toh(header.version_tclass_flow) >> 28 != 6) {
    iphdr v4{};
    std::memcpy(&v4, reinterpret_cast<const char*>(grh) + kV4HeaderAt, sizeof v4);
    header = {.next_hdr = v4.protocol, .sgid = mapped(v4.saddr), .dgid = mapped(v4.daddr)};
  }
  const uint32_t without_udp = port.ethernet ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_IB;
  const ibv_gid_entry* own = port.find_gid(
      header.dgid, header.next_hdr == IPPROTO_UDP ? uint32_t{IBV_GID_TYPE_ROCE_V2} : without_udp);
  if (own == nullptr) return -1;
  address->is_global = 1;
  address->grh = {
      .dgid = header.sgid, .sgid_index = static_cast<uint8_t>(own->gid_index), .hop_limit = 255};
  return 0;
}

ibv_ah* ibv_create_ah_from_wc(ibv_pd* pd, ibv_wc* received, ibv_grh* grh, uint8_t port_number) {
  ibv_ah_attr address;
  if (ibv_init_ah_from_wc(pd->context, port_number, received, grh, &address) != 0)
    return fail(ENOENT);
  return ibv_create_ah(pd, &address);
}
