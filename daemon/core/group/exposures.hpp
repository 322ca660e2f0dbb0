// A claim may bring its payload before its rank is committed, so that a first call takes one round
// trip. If a daemon or a link then fails, the rank must not join again unless that payload went
// unused. This is what a root can say about that. It keeps one time for each of a fixed number of
// groups of names, so it may be too cautious, but never too sure.
#pragma once

#include <vector>

#include "daemon/core/runtime/scheduler.hpp"
#include "proto/mesh_values.hpp"

namespace rdzv {

// For how long a root holds such payloads while it waits for the other ranks.
inline Duration exposure_time(uint32_t size) { return std::min<Duration>(5ms + size * 500us, 2s); }

class Exposures {
 public:
  explicit Exposures(Scheduler& scheduler)
      : scheduler_(scheduler), used_at_(kGroups, scheduler.now()) {}

  bool may_hold() const { return scheduler_.now() >= wary_until_; }
  void note_use(const mesh::JobName& name) { used_at_[group_of(name)] = scheduler_.now(); }
  // For how long no payload of that name has been used. The asker's ranks will come again, so
  // payloads that its dead predecessor sent, and that are still on their way, must not be used.
  Duration recall(const mesh::JobName& name) {
    wary_until_ = scheduler_.now() + 60s;
    return scheduler_.now() - used_at_[group_of(name)];
  }

 private:
  static constexpr size_t kGroups = 1024;
  static size_t group_of(const mesh::JobName& name) {
    return (std::hash<std::string>()(name.job) + name.uid) % kGroups;
  }

  Scheduler& scheduler_;
  std::vector<Time> used_at_;
  Time wary_until_ = Time::min();
};

}  // namespace rdzv
