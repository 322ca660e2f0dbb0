// What a scenario can demand of ranks. Each throws Violation.
#pragma once

#include <fmt/core.h>

#include "tests/simulation/cluster.hpp"

namespace rdzv::sim {

using Ranks = std::vector<Process*>;

// Long enough for every call that has been made to reach its root.
constexpr Duration kSettle = 3s;

inline void require(bool holds, const Process& process, std::string_view expected) {
  if (holds) return;
  const std::optional<Error> error = process.error();
  throw Violation(fmt::format(
      "{} should {}, but completed {} calls and got: {}", process.title(), expected,
      process.completed(),
      error ? fmt::format("{} [{}]", error->message, error->ranks.numbers()) : "no error"));
}

inline void require_success(const Ranks& ranks) {
  for (const Process* rank : ranks) {
    require(rank->completed() == rank->script().calls.size(), *rank, "succeed");
    if (rank->subgroup != nullptr) require_success({rank->subgroup});
  }
}

inline void require_blame(const Process& process, rdzv_code code, const RankSet& ranks) {
  const std::optional<Error> error = process.error();
  require(error && error->code == code && error->ranks == ranks, process,
          fmt::format("get \"{}\" for {}", code_name(code), ranks.text()));
}

}  // namespace rdzv::sim
