// Decides which ports each rank of a job uses. Every rank runs this on the same greetings, and so
// comes to the same answer without another exchange. Pure: it touches no device.
//
// Ranks whose releases have other rules still connect, but perhaps on ports that are not linked.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/verbs/fields.hpp"
#include "client/verbs/port_choice.hpp"
#include "proto/rank_set.hpp"

namespace rdzv::verbs {

// A port that a rank could use.
struct Candidate {
  Endpoint port = RDZV_VERBS_ENDPOINT_INIT;
  std::string network;
  uint32_t rate_mbps = 0;
  bool near = true;
  bool usable = true;  // only an entry of a list may not be
};

// What a rank tells the others about itself.
struct Applicant {
  std::string host;
  std::vector<Candidate> candidates;
  bool listed = false;                     // the candidates are the user's list of devices
  std::optional<uint32_t> local_rank;      // if its launcher tells
  std::optional<std::vector<Rank>> peers;  // nothing: it may be connected to any rank
};

Applicant apply(const std::vector<Choice>& choices, const Wish& wish, const Tuning& tuning,
                const rdzv_job* job);

// For each rank, the index of its candidate on each rail. A rank has either no candidate, and then
// gets nothing, or at least as many as there are rails.
//
// A rank with a list takes from it by its local rank. The others are taken in groups that are to be
// connected. For each rail a group gets a network that all of its ranks are on, and within that a
// rank gets its fastest port, then one that is near, then the one that has the fewest ranks.
std::vector<std::vector<size_t>> assign_ports(const std::vector<Applicant>& ranks, size_t rails);

fields::Members to_members(const Applicant& applicant);
// Throws ParseError.
Applicant parse_applicant(const json::Value& object);

}  // namespace rdzv::verbs
