// One end of a connection, and its JSON.
#pragma once

#include <fmt/core.h>
#include <rdma_rendezvous/verbs.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/address.hpp"
#include "common/json.hpp"

namespace rdzv::verbs {

using Endpoint = rdzv_verbs_endpoint;

// The key that marks the messages of connect_all, and a failure in any collective call.
constexpr std::string_view kMarker = "connect_all";

constexpr uint32_t kLargest24Bit = 0xffffff;  // a QP number or a PSN
constexpr const char* kMtuChoices = "256, 512, 1024, 2048 or 4096";

constexpr bool is_mtu(uint64_t bytes) {
  return bytes >= 256 && bytes <= 4096 && (bytes & (bytes - 1)) == 0;
}

// The top bit of a partition key makes its holder a full member. Two limited members cannot talk.
constexpr uint16_t partition_of(uint32_t pkey) { return pkey & 0x7fff; }
constexpr bool is_full_member(uint32_t pkey) { return (pkey & 0x8000) != 0; }

struct Link {
  const char* name;
  std::string_view layer;
  std::string_view gid_type;
};

// Indexed by rdzv_verbs_link.
inline constexpr std::array kLinks{Link{"InfiniBand", "infiniband", "ib"},
                                   Link{"RoCE v1", "ethernet", "roce_v1"},
                                   Link{"RoCE v2", "ethernet", "roce_v2"}};

const char* link_name(rdzv_verbs_link link);

// A GID has the form of an IPv6 address, and on RoCE it is one.
inline Address gid_of(const Endpoint& endpoint) {
  Address gid;
  std::copy_n(endpoint.gid, gid.ip.size(), gid.ip.begin());
  return gid;
}

// Of an address; smaller is better. InfiniBand is 0. RoCE v2 has IPv4, IPv6 and the link-local
// forms of both, and then RoCE v1 has the same four.
using AddressKind = uint8_t;
constexpr AddressKind kLastRoutableKind = 2;
AddressKind kind_of(rdzv_verbs_link link, const Address& gid);

// Cuts a name short if it does not fit.
void set_names(Endpoint& endpoint, std::string_view host, std::string_view device);

// "400 Gb/s".
inline std::string format_rate(uint32_t mbps) { return fmt::format("{:g} Gb/s", mbps / 1e3); }

// "node1 mlx5_0:1 10.0.0.1", or as much of that as is known.
std::string location(const Endpoint& endpoint);

// These throw Error.

// Copies to and from the caller's struct, which may be shorter or longer.
Endpoint read_endpoint(const Endpoint* given);
void write_endpoint(const Endpoint& endpoint, Endpoint* target);

std::string to_json(const Endpoint& endpoint);
Endpoint endpoint_from_json(std::string_view text);
std::string to_json(const std::vector<Endpoint>& endpoints);
std::vector<Endpoint> endpoints_from_json(std::string_view text);

// Parts of the messages between ranks. The readers throw ParseError.

std::string to_json(const std::vector<rdzv_verbs_region>& regions);
std::vector<rdzv_verbs_region> parse_regions(const json::Value& array);
Endpoint parse_endpoint(const json::Value& object);

}  // namespace rdzv::verbs
