#include "tests/fabric/model/wiring.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>

#include "tests/fabric/model/state.hpp"

namespace model {
namespace {

std::istream& operator>>(std::istream& in, ibv_gid& gid) {
  std::string text;
  in >> text;
  if (inet_pton(AF_INET6, text.c_str(), gid.raw) != 1) give_up("no address: " + text);
  return in;
}

std::istream& operator>>(std::istream& in, std::chrono::microseconds& time) {
  int64_t count = 0;
  in >> count;
  time = std::chrono::microseconds(count);
  return in;
}

Port read_port(const std::string& line) {
  Port p{};
  std::istringstream in(line);
  in >> p.host >> p.device >> p.wire >> p.interface >> p.ethernet >> p.needs_grh >>
      p.hears_own_host >> p.dmabuf >> p.state >> p.gbps >> p.lid >> p.sm_lid >> p.max_cqe >>
      p.max_qp_wr >> p.mtu >> p.carries >> p.loses_percent >> p.loses_first >> p.vendor >> p.guid;
  if (!in) give_up("no port: " + line);
  for (std::string word; in >> word;) {
    if (word == "segment") in >> p.segment.base >> p.segment.bits;
    if (word == "route") in >> p.route.base >> p.route.bits;
    if (word == "pkey") in >> p.pkeys.emplace_back();
    if (word == "gid") {
      ibv_gid_entry& entry = p.gids.emplace_back(ibv_gid_entry{.port_num = 1});
      in >> entry.gid_index >> entry.gid_type >> entry.gid;
    }
  }
  return p;
}

Wiring read_wiring() {
  Wiring all{};
  std::ifstream file(path_of("wiring"));
  file >> all.command_time >> all.lost_time >> all.neighbour_time >> all.most_neighbours >> std::ws;
  for (std::string line; std::getline(file, line);) all.ports.push_back(read_port(line));
  if (all.ports.size() > kMostPorts) give_up("too many ports");
  return all;
}

bool is_link_local(const ibv_gid& gid) { return gid.raw[0] == 0xfe && (gid.raw[1] & 0xc0) == 0x80; }

bool leads(const Port& from, const Path& path, const Port& to) {
  if (to.state != IBV_PORT_ACTIVE || from.wire != to.wire) return false;
  const ibv_ah_attr& address = path.address;
  if (address.is_global == 0) return address.dlid == to.lid && !to.needs_grh;
  if (to.find_gid(address.grh.dgid, path.source.gid_type) == nullptr) return false;
  if (!from.ethernet) return address.dlid == to.lid;
  if (&from != &to && from.host == to.host && !to.hears_own_host) return false;
  return from.segment.contains(to.segment.base) || is_routed(from, path);
}

}  // namespace

bool Subnet::contains(const ibv_gid& address) const {
  if (bits < 0 || is_v4(base) != is_v4(address)) return false;
  const int whole = bits / 8, rest = bits % 8;
  return std::memcmp(base.raw, address.raw, whole) == 0 &&
         (rest == 0 || (base.raw[whole] ^ address.raw[whole]) >> (8 - rest) == 0);
}

const ibv_gid_entry* Port::gid_at(uint32_t index) const {
  const auto found = std::ranges::find(gids, index, &ibv_gid_entry::gid_index);
  return found == gids.end() ? nullptr : &*found;
}

const ibv_gid_entry* Port::find_gid(const ibv_gid& gid, uint32_t type) const {
  const auto found = std::ranges::find_if(gids, [&](const ibv_gid_entry& entry) {
    return entry.gid_type == type && std::memcmp(entry.gid.raw, gid.raw, sizeof gid.raw) == 0;
  });
  return found == gids.end() ? nullptr : &*found;
}

std::optional<uint32_t> Wiring::destination(uint32_t from, const Path& path) const {
  if (ports[from].state != IBV_PORT_ACTIVE) return std::nullopt;
  for (uint32_t to = 0; to < ports.size(); to++) {
    if (leads(ports[from], path, ports[to])) return to;
  }
  return std::nullopt;
}

const Wiring& wiring() {
  static auto& known = *new Wiring;  // outlives the program's own statics
  static uint32_t known_edition = 0;
  if (const uint32_t edition = state().edition; edition != known_edition) {
    known = read_wiring();
    known_edition = edition;
  }
  return known;
}

bool is_v4(const ibv_gid& gid) {
  return gid.global.subnet_prefix == 0 && be64toh(gid.global.interface_id) >> 32 == 0xffff;
}

bool is_routed(const Port& from, const Path& path) {
  const ibv_gid& to = path.address.grh.dgid;
  return path.source.gid_type == IBV_GID_TYPE_ROCE_V2 && !is_link_local(path.source.gid) &&
         !is_link_local(to) && !from.segment.contains(to) && from.route.contains(to);
}

}  // namespace model
