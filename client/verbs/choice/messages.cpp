#include "client/verbs/choice/messages.hpp"

#include "client/launch/digest.hpp"

namespace rdzv::verbs {
namespace {

using namespace fields;
using std::to_string;

constexpr size_t kHostKeySize = 12;
constexpr size_t kListKeySize = 8;

std::string short_hash(std::string_view text, size_t size) { return sha256(text).substr(0, size); }

// An array without the zeros at its end.
std::string short_array(std::vector<std::string> values) {
  while (!values.empty() && values.back() == "0") values.pop_back();
  return json::array(values);
}

uint64_t number_at(const json::Value& array, size_t index, uint64_t most) {
  return index < array.children.size() ? parse_number(array.children[index].raw, most) : 0;
}

const json::Value& value_at(const json::Value& array, size_t index) {
  if (index < array.children.size()) return array.children[index];
  throw ParseError("a list of ports is cut short");
}

std::string port_json(const PortList::Port& port) {
  return short_array({json::string(port.device), to_string(port.rate_mbps), to_string(port.kind),
                      to_string(port.number - 1), to_string(port.address_count - 1)});
}

PortList::Port parse_port(const json::Value& array) {
  return {.device = printable(value_at(array, 0).string),
          .number = static_cast<uint8_t>(number_at(array, 3, UINT8_MAX - 1) + 1),
          .rate_mbps = static_cast<uint32_t>(number_at(array, 1, UINT32_MAX)),
          .kind = static_cast<AddressKind>(number_at(array, 2, UINT8_MAX)),
          .address_count = static_cast<uint32_t>(number_at(array, 4, UINT8_MAX) + 1)};
}

std::string entry_json(const PortList::Entry& entry) {
  return short_array({to_string(entry.port), json::string(entry.gid.host()),
                      to_string(entry.qp_num), to_string(entry.link), to_string(entry.prefix),
                      to_string(entry.lid), to_string(entry.pkey), entry.needs_grh ? "1" : "0"});
}

PortList::Entry parse_entry(const json::Value& array, size_t port_count) {
  const auto gid = Address::from_literal(value_at(array, 1).string);
  const auto port = static_cast<uint32_t>(number_at(array, 0, UINT32_MAX));
  if (!gid || port >= port_count) throw ParseError("a list of ports has a bad address");
  return {.port = port,
          .link = static_cast<rdzv_verbs_link>(number_at(array, 3, kLinks.size() - 1)),
          .gid = *gid,
          .qp_num = static_cast<uint32_t>(number_at(array, 2, kLargest24Bit)),
          .prefix = static_cast<uint8_t>(number_at(array, 4, 128)),
          .lid = static_cast<uint16_t>(number_at(array, 5, UINT16_MAX)),
          .pkey = static_cast<uint16_t>(number_at(array, 6, UINT16_MAX)),
          .needs_grh = number_at(array, 7, 1) != 0};
}

}  // namespace

std::string host_key_of(std::string_view identity) { return short_hash(identity, kHostKeySize); }

std::string list_key_of(const PortList& list) { return short_hash(to_json(list), kListKeySize); }

Members to_members(const RankProfile& profile) {
  const Preference& preference = profile.preference;
  std::vector<std::string> me{json::string(profile.host_key + profile.list_key),
                              preference.position ? to_string(*preference.position) : "null"};
  for (const std::string& row : preference.rows) me.push_back(json::string(row));
  Members members{{"me", json::array(me)}};
  const auto add_if = [&](bool unusual, std::string_view key, std::string value) {
    if (unusual) members.emplace_back(key, std::move(value));
  };
  add_if(preference.named, "named", "true");
  add_if(profile.names_peers, "peers", profile.peers ? json::numbers(*profile.peers) : "true");
  add_if(!profile.probe, "no_probe", "true");
  add_if(profile.shape.rails != 1, "rails", to_string(profile.shape.rails));
  add_if(profile.shape.queue_pairs != 1, "qps", to_string(profile.shape.queue_pairs));
  add_if(profile.shape.prove, "prove", "true");
  return members;
}

RankProfile parse_profile(const json::Value& object, uint32_t job_size) {
  const json::Value& me = required(object, "me");
  const std::string& keys = value_at(me, 0).string;
  if (keys.size() != kHostKeySize + kListKeySize) throw ParseError("a profile has no host");
  RankProfile profile{.host_key = keys.substr(0, kHostKeySize),
                      .list_key = keys.substr(kHostKeySize),
                      .preference = {.named = flag(object, "named")},
                      .probe = !flag(object, "no_probe"),
                      .shape = {static_cast<uint32_t>(number(object, "rails", kMostRails, 1)),
                                static_cast<uint32_t>(number(object, "qps", kMostQueuePairs, 1)),
                                flag(object, "prove")}};
  if (value_at(me, 1).type != json::Type::kNull)
    profile.preference.position = number_at(me, 1, UINT32_MAX);
  for (size_t i = 2; i < me.children.size(); i++)
    profile.preference.rows.push_back(me.children[i].string);
  const json::Value* peers = member(object, "peers");
  profile.names_peers = peers != nullptr;
  if (peers != nullptr && peers->type == json::Type::kArray) {
    std::vector<Rank>& list = profile.peers.emplace();
    for (const json::Value& peer : peers->children)
      list.push_back(parse_number(peer.raw, job_size - 1));
  }
  return profile;
}

std::string to_json(const PortList& list) {
  return short_array({json::string(list.host), array_of(list.ports, port_json),
                      array_of(list.entries, entry_json), to_string(list.qkey),
                      to_string(list.idle_rate_mbps),
                      list.unusable.empty() ? "0" : json::string(list.unusable)});
}

PortList parse_port_list(const json::Value& array) {
  PortList list{.host = printable(value_at(array, 0).string),
                .qkey = static_cast<uint32_t>(number_at(array, 3, UINT32_MAX)),
                .idle_rate_mbps = static_cast<uint32_t>(number_at(array, 4, UINT32_MAX))};
  for (const json::Value& port : value_at(array, 1).children)
    list.ports.push_back(parse_port(port));
  for (const json::Value& entry : value_at(array, 2).children)
    list.entries.push_back(parse_entry(entry, list.ports.size()));
  if (array.children.size() > 5) list.unusable = printable(array.children[5].string);
  return list;
}

}  // namespace rdzv::verbs
