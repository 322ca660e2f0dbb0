#include "client/cli/shown_endpoint.hpp"

#include <algorithm>

#include "common/json.hpp"
#include "proto/endpoint_payload.hpp"

namespace rdzv::cli {
namespace {

std::string number_in(const json::Value& object, std::string_view key) {
  const json::Value* value = object.find(key);
  return std::string(value != nullptr && value->type == json::Type::kNumber ? value->raw : "");
}

std::string text_in(const json::Value& object, std::string_view key) {
  const json::Value* value = object.find(key);
  return value != nullptr ? value->string : "";
}

ShownEndpoint read_one(const json::Value& object) {
  ShownEndpoint endpoint{json::minify(object.raw),  text_in(object, "host"),
                         text_in(object, "device"), number_in(object, "num"),
                         number_in(object, "psn"),  number_in(object, "lid"),
                         number_in(object, "mtu")};
  const std::string port = number_in(object, "port");
  if (!endpoint.device.empty() && !port.empty()) endpoint.device += ':' + port;
  const std::string gid = text_in(object, "gid");
  if (text_in(object, "link_layer") == "ethernet" || (endpoint.address == "0" && !gid.empty())) {
    endpoint.address = gid;
  }
  // A rank that has no peer tells only its port.
  if (endpoint.qpn == "0" && endpoint.psn == "0" && !endpoint.device.empty()) {
    endpoint.qpn = endpoint.psn = "";
  }
  return endpoint;
}

// False if it holds anything else.
bool collect(const json::Value& value, std::vector<ShownEndpoint>& all) {
  if (value.type == json::Type::kArray) {
    return std::ranges::all_of(value.children, [&](auto& each) { return collect(each, all); });
  }
  if (value.type != json::Type::kObject) return value.type == json::Type::kNull;
  if (number_in(value, "num").empty() || number_in(value, "lid").empty()) return false;
  all.push_back(read_one(value));
  return true;
}

}  // namespace

std::vector<ShownEndpoint> endpoints_in(std::string_view payload) try {
  std::vector<ShownEndpoint> all;
  if (is_endpoints(payload) && collect(json::parse(payload), all)) return all;
  return {};
} catch (const ParseError&) {
  return {};
}

}  // namespace rdzv::cli
