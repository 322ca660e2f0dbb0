#include "client/verbs/greeting.hpp"

#include <algorithm>
#include <map>

namespace rdzv::verbs {
namespace {

using namespace fields;

std::string shape_text(const Shape& shape) {
  return fmt::format("rails {}, queue_pairs {} and {}", shape.rails, shape.queue_pairs,
                     shape.prove ? "prove" : "no prove");
}

}  // namespace

Members to_members(const Greeting& greeting) {
  Members members = to_members(greeting.applicant);
  // Release 1.0 reads only these two, and uses the port only to compare its kind.
  const std::vector<Candidate>& candidates = greeting.applicant.candidates;
  const auto first = std::ranges::find(candidates, true, &Candidate::usable);
  if (first != candidates.end()) members.emplace_back("port", to_json(first->port));
  members.emplace_back("all", boolean(greeting.wants_all));
  members.emplace_back("rails", std::to_string(greeting.shape.rails));
  members.emplace_back("queue_pairs", std::to_string(greeting.shape.queue_pairs));
  members.emplace_back("prove", boolean(greeting.shape.prove));
  return members;
}

Greeting parse_greeting(const json::Value& object) {
  Greeting greeting{.wants_all = flag(object, "all")};
  if (member(object, "candidates") == nullptr) {
    const Endpoint port = parse_endpoint(required(object, "port"));
    greeting.applicant = {.host = port.host, .candidates = {{port}}, .listed = true};
    greeting.first_release = true;
    return greeting;
  }
  greeting.applicant = parse_applicant(object);
  greeting.shape = {static_cast<uint32_t>(number(object, "rails", kMostRails)),
                    static_cast<uint32_t>(number(object, "queue_pairs", kMostQueuePairs)),
                    flag(object, "prove")};
  return greeting;
}

std::optional<Error> compare_shapes(const std::vector<Greeting>& by_rank) {
  std::map<std::string, size_t> counts;
  for (const Greeting& greeting : by_rank) counts[shape_text(greeting.shape)]++;
  if (counts.size() == 1) return std::nullopt;
  const auto usual = std::ranges::max_element(
      by_rank, {}, [&](const Greeting& greeting) { return counts[shape_text(greeting.shape)]; });
  std::vector<Rank> odd;
  for (Rank rank = 0; rank < by_rank.size(); rank++) {
    if (by_rank[rank].shape != usual->shape) odd.push_back(rank);
  }
  const auto describe = [&](Rank rank) {
    const Greeting& greeting = by_rank[rank];
    return fmt::format("rank {} ({}{}) has {}", rank, greeting.applicant.host,
                       greeting.first_release ? ", with release 1.0" : "",
                       shape_text(greeting.shape));
  };
  return Error(RDZV_MISMATCH,
               fmt::format("the options differ: {}, but {}. Give every rank the same",
                           describe(odd[0]), describe(usual - by_rank.begin())),
               odd);
}

}  // namespace rdzv::verbs
