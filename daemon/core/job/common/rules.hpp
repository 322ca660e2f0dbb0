// What a job's root and its hosts must reckon alike.
#pragma once

#include <algorithm>
#include <string>

#include "proto/mesh.hpp"

namespace rdzv {

// Most calls of a job of that size are over this long after a small job's would be. Until then,
// nobody spends work on why they wait.
inline Duration usual_wait(uint32_t size) { return std::min<Duration>(size * 250us, 2s); }

// What a job counts as against max-user-jobs, so that its root and its host count it once. Jobs
// that have started may share a name.
inline std::string quota_key(const mesh::JobName& pending) { return "name " + pending.job; }
inline std::string quota_key(mesh::JobId started) { return "id " + std::to_string(started); }

inline bool covers(const std::optional<mesh::Ending>& ending, mesh::Round round) {
  return ending && ending->round <= round;
}

inline size_t footprint(const std::optional<mesh::Ending>& ending) {
  return ending ? footprint(ending->error) : 0;
}

}  // namespace rdzv
