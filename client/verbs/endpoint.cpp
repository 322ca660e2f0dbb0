#include "client/verbs/endpoint.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "client/verbs/fields.hpp"
#include "common/text.hpp"
#include "proto/error.hpp"

namespace rdzv::verbs {
namespace {

using namespace fields;

constexpr size_t kShortestEndpoint = offsetof(Endpoint, device) + sizeof(Endpoint::device);

void require_initialised(const Endpoint* endpoint) {
  if (endpoint != nullptr && endpoint->struct_size >= kShortestEndpoint) return;
  throw Error(RDZV_INVALID_ARGUMENT, "an endpoint must start from RDZV_VERBS_ENDPOINT_INIT");
}

rdzv_verbs_link parse_link(const json::Value& object) {
  const std::string layer = text(object, "link_layer");
  const std::string type = text(object, "gid_type");
  for (const auto link : {RDZV_VERBS_INFINIBAND, RDZV_VERBS_ROCE_V2, RDZV_VERBS_ROCE_V1}) {
    const Link& known = kLinks[link];
    if ((layer.empty() || layer == known.layer) && (type.empty() || type == known.gid_type)) {
      return link;
    }
  }
  throw ParseError(
      fmt::format("no link has \"link_layer\" {} and \"gid_type\" {}", quote(layer), quote(type)));
}

// Written in hexadecimal as a string, since many JSON readers round a number past 2^53.
uint64_t parse_address(const json::Value& region) {
  const json::Value* value = member(region, "addr");
  if (value == nullptr || value->type != json::Type::kString) {
    return number(region, "addr", UINT64_MAX);
  }
  const std::string& digits = value->string;
  if (digits.starts_with("0x")) {
    uint64_t address = 0;
    const char* last = digits.data() + digits.size();
    const auto [end, error] = std::from_chars(digits.data() + 2, last, address, 16);
    if (error == std::errc() && end == last) return address;
  }
  throw ParseError(fmt::format("\"addr\": {} is not an address like 0x7f00", quote(digits)));
}

void reject_failure(const json::Value& value) {
  if (member(value, kMarker) == nullptr || member(value, "failure") == nullptr) return;
  throw Error(RDZV_PEER_FAILED,
              printable(fmt::format("that rank failed on {} and sent no endpoint: {}",
                                    text(value, "host"), text(value, "failure"))));
}

}  // namespace

std::vector<rdzv_verbs_region> parse_regions(const json::Value& array) {
  if (array.type != json::Type::kArray) throw ParseError("\"regions\" is not an array");
  std::vector<rdzv_verbs_region> regions;
  regions.reserve(array.children.size());
  for (const json::Value& region : array.children) {
    regions.push_back({parse_address(region), number(region, "length", UINT64_MAX),
                       static_cast<uint32_t>(number(region, "rkey", UINT32_MAX))});
  }
  return regions;
}

Endpoint parse_endpoint(const json::Value& object) {
  if (object.type != json::Type::kObject) throw ParseError("it is not a JSON object");
  reject_failure(object);
  Endpoint endpoint = RDZV_VERBS_ENDPOINT_INIT;
  endpoint.qp_num = number(object, "num", kLargest24Bit);
  endpoint.lid = number(object, "lid", UINT16_MAX);
  endpoint.psn = number(object, "psn", kLargest24Bit, 0);
  if (member(object, "psn") == nullptr) endpoint.flags |= RDZV_VERBS_NO_PSN;
  if (flag(object, "needs_grh")) endpoint.flags |= RDZV_VERBS_NEEDS_GRH;
  if (member(object, "qkey") != nullptr) endpoint.flags |= RDZV_VERBS_DATAGRAM;
  endpoint.qkey = number(object, "qkey", UINT32_MAX, 0);
  endpoint.pkey = number(object, "pkey", UINT16_MAX, 0);
  endpoint.link = parse_link(object);
  endpoint.mtu = number(object, "mtu", UINT32_MAX, 0);
  if (endpoint.mtu != 0 && !is_mtu(endpoint.mtu)) {
    throw ParseError(fmt::format("\"mtu\" is {}, not {}", endpoint.mtu, kMtuChoices));
  }
  endpoint.read_depth = number(object, "read_depth", UINT8_MAX, 1);
  endpoint.port = number(object, "port", UINT8_MAX, 1);
  endpoint.gid_index = number(object, "gid_index", UINT8_MAX, 0);
  if (const std::string gid = text(object, "gid"); !gid.empty()) {
    const auto address = Address::from_literal(gid);
    if (!address) throw ParseError(fmt::format("\"gid\": {} is not an IP address", quote(gid)));
    std::copy(address->ip.begin(), address->ip.end(), endpoint.gid);
  }
  if (const json::Value* regions = member(object, "regions")) {
    if (regions->type != json::Type::kArray || regions->children.size() > RDZV_VERBS_MAX_REGIONS) {
      throw ParseError(
          fmt::format("\"regions\" is not an array of at most {}", RDZV_VERBS_MAX_REGIONS));
    }
    std::ranges::copy(parse_regions(*regions), endpoint.regions);
    endpoint.region_count = regions->children.size();
  }
  set_names(endpoint, text(object, "host"), text(object, "device"));
  return endpoint;
}

const char* link_name(rdzv_verbs_link link) {
  return static_cast<size_t>(link) < kLinks.size() ? kLinks[link].name : "unknown";
}

AddressKind kind_of(rdzv_verbs_link link, const Address& gid) {
  if (link == RDZV_VERBS_INFINIBAND) return 0;
  const bool link_local =
      gid.is_link_local() || (gid.is_v4() && gid.ip[12] == 169 && gid.ip[13] == 254);
  return (link == RDZV_VERBS_ROCE_V2 ? 1 : 5) + (link_local ? 2 : 0) + (gid.is_v4() ? 0 : 1);
}

void set_names(Endpoint& endpoint, std::string_view host, std::string_view device) {
  endpoint.host[printable(host).copy(endpoint.host, sizeof endpoint.host - 1)] = '\0';
  endpoint.device[printable(device).copy(endpoint.device, sizeof endpoint.device - 1)] = '\0';
}

std::string location(const Endpoint& endpoint) {
  std::vector<std::string> words;
  if (endpoint.host[0] != '\0') words.emplace_back(endpoint.host);
  if (endpoint.device[0] != '\0') {
    words.push_back(fmt::format("{}:{}", endpoint.device, endpoint.port));
  }
  words.push_back(endpoint.link == RDZV_VERBS_INFINIBAND ? fmt::format("LID {}", endpoint.lid)
                                                         : gid_of(endpoint).host());
  return fmt::to_string(fmt::join(words, " "));
}

Endpoint read_endpoint(const Endpoint* given) {
  require_initialised(given);
  Endpoint endpoint = RDZV_VERBS_ENDPOINT_INIT;
  std::memcpy(&endpoint, given, std::min(sizeof endpoint, given->struct_size));
  endpoint.struct_size = sizeof endpoint;
  endpoint.host[sizeof endpoint.host - 1] = endpoint.device[sizeof endpoint.device - 1] = '\0';

  const auto require = [](bool valid, const char* name) {
    if (valid) return;
    throw Error(RDZV_INVALID_ARGUMENT, fmt::format("the endpoint's {} is out of range", name));
  };
  require(endpoint.qp_num <= kLargest24Bit, "qp_num");
  require(endpoint.psn <= kLargest24Bit, "psn");
  require(static_cast<size_t>(endpoint.link) < kLinks.size(), "link");
  require(endpoint.mtu == 0 || is_mtu(endpoint.mtu), "mtu");
  require(endpoint.gid_index <= UINT8_MAX, "gid_index");
  require(endpoint.pkey <= UINT16_MAX, "pkey");
  require(endpoint.region_count <= RDZV_VERBS_MAX_REGIONS, "region_count");
  return endpoint;
}

void write_endpoint(const Endpoint& endpoint, Endpoint* target) {
  require_initialised(target);
  const size_t size = target->struct_size;
  std::memcpy(target, &endpoint, std::min(sizeof endpoint, size));
  target->struct_size = size;
}

std::string to_json(const Endpoint& endpoint) {
  using std::to_string;
  std::vector<std::pair<std::string_view, std::string>> members{{"num", to_string(endpoint.qp_num)},
                                                                {"lid", to_string(endpoint.lid)}};
  const auto add = [&](std::string_view key, std::string value) {
    members.emplace_back(key, std::move(value));
  };
  if ((endpoint.flags & RDZV_VERBS_NO_PSN) == 0) add("psn", to_string(endpoint.psn));
  add("link_layer", json::string(kLinks.at(endpoint.link).layer));
  if (gid_of(endpoint) != Address{}) add("gid", json::string(gid_of(endpoint).host()));
  add("gid_type", json::string(kLinks.at(endpoint.link).gid_type));
  add("gid_index", to_string(endpoint.gid_index));
  if ((endpoint.flags & RDZV_VERBS_NEEDS_GRH) != 0) add("needs_grh", "true");
  if ((endpoint.flags & RDZV_VERBS_DATAGRAM) != 0) add("qkey", to_string(endpoint.qkey));
  if (endpoint.pkey != 0) add("pkey", to_string(endpoint.pkey));
  if (endpoint.mtu != 0) add("mtu", to_string(endpoint.mtu));
  add("read_depth", to_string(endpoint.read_depth));
  if (endpoint.host[0] != '\0') add("host", json::string(endpoint.host));
  if (endpoint.device[0] != '\0') add("device", json::string(endpoint.device));
  add("port", to_string(endpoint.port));
  if (endpoint.region_count != 0) {
    add("regions",
        to_json(std::vector(endpoint.regions, endpoint.regions + endpoint.region_count)));
  }
  return json::object(members);
}

std::string to_json(const std::vector<rdzv_verbs_region>& regions) {
  return array_of(regions, [](const rdzv_verbs_region& region) {
    return fmt::format(R"({{"addr":"{:#x}","length":{},"rkey":{}}})", region.address, region.length,
                       region.rkey);
  });
}

std::string to_json(const std::vector<Endpoint>& endpoints) {
  return array_of(endpoints, [](const Endpoint& endpoint) { return to_json(endpoint); });
}

std::vector<Endpoint> endpoints_from_json(std::string_view text) {
  try {
    const json::Value array = json::parse(text, {.keep_depth = 4});
    reject_failure(array);
    if (array.type != json::Type::kArray) throw ParseError("it is not a JSON array");
    std::vector<Endpoint> endpoints;
    endpoints.reserve(array.children.size());
    for (const json::Value& object : array.children) endpoints.push_back(parse_endpoint(object));
    return endpoints;
  } catch (const ParseError& error) {
    throw Error(RDZV_BAD_JSON, fmt::format("not a list of RDMA endpoints: {}", error.what()));
  }
}

Endpoint endpoint_from_json(std::string_view text) {
  try {
    return parse_endpoint(json::parse(text, {.keep_depth = 3}));
  } catch (const ParseError& error) {
    throw Error(RDZV_BAD_JSON, fmt::format("not an RDMA endpoint: {}", error.what()));
  }
}

}  // namespace rdzv::verbs
