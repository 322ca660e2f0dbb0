// A claim may bring its payload before its rank is committed, so that a first call takes one round
// trip. If a daemon or a link then fails, the rank must not join again unless that payload went
// unused. This is what a root can say about that. It keeps the last use for each of a fixed number
// of groups of names, so it may be too cautious, but never too sure.
#pragma once

#include <vector>

#include "daemon/core/runtime/scheduler.hpp"
#include "proto/mesh_gather.hpp"

namespace rdzv {

// For how long a root holds such payloads while it waits for the other ranks.
inline Duration exposure_time(uint32_t size) { return std::min<Duration>(5ms + size * 500us, 2s); }

class Exposures {
 public:
  explicit Exposures(Scheduler& scheduler)
      : scheduler_(scheduler), uses_(kGroups, {scheduler.now()}) {}

  bool may_hold() const { return scheduler_.now() >= wary_until_; }
  void note_use(const mesh::JobName& name, mesh::JobId job) {
    uses_[group_of(name)] = {scheduler_.now(), job};
  }
  // The asker's ranks will come again, so payloads that its dead predecessor sent, and that are
  // still on their way, must not be used.
  mesh::Recalled recall(const mesh::JobName& name) {
    wary_until_ = scheduler_.now() + 60s;
    const Use& last = uses_[group_of(name)];
    return {name, static_cast<uint64_t>((scheduler_.now() - last.at) / 1us), last.job};
  }

 private:
  struct Use {
    Time at;
    mesh::JobId job = 0;
  };

  static constexpr size_t kGroups = 512;
  static size_t group_of(const mesh::JobName& name) {
    return (std::hash<std::string>()(name.job) + name.uid) % kGroups;
  }

  Scheduler& scheduler_;
  std::vector<Use> uses_;
  Time wary_until_ = Time::min();
};

}  // namespace rdzv
