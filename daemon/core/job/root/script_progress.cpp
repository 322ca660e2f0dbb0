#include "daemon/core/job/root/script_progress.hpp"

#include <fmt/core.h>

namespace rdzv {

std::optional<Error> ScriptProgress::check(const mesh::Claim& claim) const {
  const Rank rank = claim.arrival.rank;
  const CommandCount& command = claim.command;
  const Lead& lead = command.after_failure ? furthest_ : furthest_after_giving_up_;
  if (command.number != 0 && command.number < lead.command) {
    return Error(
        RDZV_MISMATCH,
        fmt::format("this is command {} of rank {}, but rank {} has gone on to command {}. "
                    "After a failure, commands with no step meet only if they are equally "
                    "far on in their scripts. To pair them otherwise, give each a --step",
                    command.number, rank, lead.rank, lead.command),
        {lead.rank});
  }
  const auto abandoned = abandoned_programs_.find(command.program);
  if (abandoned == abandoned_programs_.end() || abandoned->second == rank) return std::nullopt;
  return Error(
      RDZV_MISMATCH,
      fmt::format("rank {} is too late: rank {} waited in this same program, gave up, and "
                  "has gone on to another. Allow more time, as with RDMA_RENDEZVOUS_TIMEOUT",
                  rank, abandoned->second),
      {abandoned->second});
}

bool ScriptProgress::follow(const mesh::Claim& claim) {
  const bool has_new_program = follow_program(claim);
  return follow_command(claim) || has_new_program;
}

bool ScriptProgress::follow_command(const mesh::Claim& claim) {
  const Lead lead{claim.command.number, claim.arrival.rank};
  const bool is_furthest = lead.command > furthest_.command;
  const bool skips = claim.command.gave_up && lead.command > furthest_after_giving_up_.command;
  if (is_furthest) furthest_ = lead;
  if (skips) furthest_after_giving_up_ = lead;
  return is_furthest || skips;
}

// Ranks may well run different programs, so only a rank's own change of program tells anything.
bool ScriptProgress::follow_program(const mesh::Claim& claim) {
  const Rank rank = claim.arrival.rank;
  abandoned_programs_.erase(claim.command.program);  // by this rank, whose script has a loop
  const auto failed = failed_programs_.extract(rank);
  if (!failed || failed.mapped() == claim.command.program) return false;
  return abandoned_programs_.emplace(failed.mapped(), rank).second;
}

void ScriptProgress::note_failure(const mesh::Claim& claim) {
  if (claim.command.program != 0) failed_programs_[claim.arrival.rank] = claim.command.program;
}

}  // namespace rdzv
