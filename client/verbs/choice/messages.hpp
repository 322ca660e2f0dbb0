// The JSON of a profile and of a list of ports. Every rank gets every profile and every list, so
// they are terse. The readers throw ParseError.
#pragma once

#include "client/verbs/choice/cluster.hpp"
#include "client/verbs/fields.hpp"
#include "client/verbs/settings.hpp"

namespace rdzv::verbs {

struct RankProfile {
  std::string host_key;  // these two are digests, of fixed lengths
  std::string list_key;
  Preference preference;
  std::optional<std::vector<Rank>> peers;  // nothing: all, or too many to list
  bool names_peers = false;
  bool probe = true;
  Shape shape;
};

std::string host_key_of(std::string_view identity);
std::string list_key_of(const PortList& list);

fields::Members to_members(const RankProfile& profile);
RankProfile parse_profile(const json::Value& object, uint32_t job_size);

std::string to_json(const PortList& list);
PortList parse_port_list(const json::Value& array);

}  // namespace rdzv::verbs
