// How far the ranks of a forming group have got in their scripts. A script never goes back, so a
// claim for a command or a program that another rank has left behind must not meet that rank's
// next.
#pragma once

#include <map>
#include <optional>

#include "proto/error.hpp"
#include "proto/mesh_values.hpp"

namespace rdzv {

class ScriptProgress {
 public:
  // Why the claim comes too late, if it does.
  std::optional<Error> check(const mesh::Claim& claim) const;
  // Takes in a claim that has passed. True if others that had passed may now be too late.
  bool follow(const mesh::Claim& claim);
  // For a claim that has lost its rank.
  void note_failure(const mesh::Claim& claim);
  // When no rank waits, since other scripts may then take the name. Programs are known only under
  // a name that is one launch's.
  void forget_commands() { furthest_ = furthest_after_giving_up_ = {}; }

  size_t entries() const { return failed_programs_.size() + abandoned_programs_.size(); }

 private:
  struct Lead {
    uint32_t command = 0;
    Rank rank = 0;
  };

  bool follow_command(const mesh::Claim& claim);
  bool follow_program(const mesh::Claim& claim);

  Lead furthest_;
  Lead furthest_after_giving_up_;
  std::map<Rank, uint64_t> failed_programs_;     // until that rank is back
  std::map<uint64_t, Rank> abandoned_programs_;  // and the first rank that went on to another
};

}  // namespace rdzv
