// The first message of connect_all, and what follows from all ranks' together. Pure.
#pragma once

#include <optional>
#include <vector>

#include "client/verbs/assignment.hpp"
#include "proto/error.hpp"

namespace rdzv::verbs {

struct Greeting {
  Applicant applicant;
  Shape shape;
  bool wants_all = true;
  bool first_release = false;  // it runs 1.0, which has one port and one queue pair for a peer
};

// The ports go without regions: an rkey is only for peers.
fields::Members to_members(const Greeting& greeting);
// Throws ParseError.
Greeting parse_greeting(const json::Value& object);

// Names the ranks whose shape is not the most common one, if any.
std::optional<Error> compare_shapes(const std::vector<Greeting>& by_rank);

}  // namespace rdzv::verbs
