// What tells apart two launches that have one name, such as their batch jobs. Ranks that both have
// a clue, and differ in it, are never one job. A clue that only some of them have is no obstacle.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace rdzv {

using Clues = std::map<std::string, std::string>;  // by what they are, such as "PBS_JOBID"

// The one clue of a job that the user has named, and whose ranks a launcher has numbered.
constexpr const char* kLaunchersName = "launcher's name";

constexpr size_t kMostClues = 32;
constexpr size_t kLongestEvidence = 4096;

// Evidence travels as lines of "WHAT=VALUE". Both functions stop at those limits.
std::string write_evidence(const Clues& clues);
Clues read_evidence(std::string_view evidence);

// A clue that both have, with its two values.
struct Difference {
  std::string_view what, one, other;
};
std::optional<Difference> first_difference(const Clues& one, const Clues& other);

}  // namespace rdzv
