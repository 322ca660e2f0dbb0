#include "proto/evidence.hpp"

#include "common/text.hpp"

namespace rdzv {

std::string write_evidence(const Clues& clues) {
  std::string evidence;
  size_t count = 0;
  for (const auto& [what, value] : clues) {
    const size_t size = evidence.size() + what.size() + value.size() + 2;
    if (++count > kMostClues || size > kLongestEvidence) break;
    evidence.append(what).append("=").append(value).append("\n");
  }
  return evidence;
}

Clues read_evidence(std::string_view evidence) {
  Clues clues;
  for (const std::string_view line : split(evidence.substr(0, kLongestEvidence), '\n')) {
    const size_t equals = line.find('=');
    if (equals == std::string_view::npos || clues.size() == kMostClues) continue;
    clues.emplace(line.substr(0, equals), line.substr(equals + 1));
  }
  return clues;
}

std::optional<Difference> first_difference(const Clues& one, const Clues& other) {
  for (const auto& [what, value] : one) {
    const auto found = other.find(what);
    if (found != other.end() && found->second != value) return {{what, value, found->second}};
  }
  return std::nullopt;
}

}  // namespace rdzv
