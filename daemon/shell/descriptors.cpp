#include "daemon/shell/descriptors.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>

#include "common/fd.hpp"

namespace rdzv {
namespace {

// The standard streams, the loop's own, the mesh port, result files, and files read on a reload.
constexpr uint64_t kKeptAside = 24;
constexpr uint64_t kFirstTableSize = 16384;

}  // namespace

Descriptors::Descriptors() {
  rlimit limits{};
  getrlimit(RLIMIT_NOFILE, &limits);
  const rlimit raised{limits.rlim_max, limits.rlim_max};
  limit_ = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? limits.rlim_max : limits.rlim_cur;
  room_ = limit_ - std::min(limit_, kKeptAside + lookups());
  // Once a process has threads, each doubling of its table stalls it for many milliseconds.
  const Fd highest(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, std::min(limit_, kFirstTableSize) - 1));
}

size_t Descriptors::lookups() const { return std::clamp<uint64_t>(limit_ / 16, 2, 256); }

uint64_t Descriptors::held_by(Uid uid) const {
  const auto found = by_user_.find(uid);
  return found == by_user_.end() ? 0 : found->second;
}

// The last quarter is for the network. Of the rest, a user leaves a fifth of what the others left.
Descriptors::Slot Descriptors::for_client(Uid uid) {
  const uint64_t ceiling = room_ - room_ / 4;
  if (used_ >= ceiling || held_by(uid) >= 4 * (ceiling - used_)) return nullptr;
  by_user_[uid]++;
  return take([this, uid] {
    if (--by_user_[uid] == 0) by_user_.erase(uid);
  });
}

Descriptors::Slot Descriptors::for_client_extra(Uid uid) {
  return used_ < room_ / 3 ? for_client(uid) : nullptr;
}

Descriptors::Slot Descriptors::for_inbound() {
  if (used_ >= room_ - room_ / 16 || inbound_ >= room_ / 2) return nullptr;
  inbound_++;
  return take([this] { inbound_--; });
}

Descriptors::Slot Descriptors::for_own() {
  return used_ < room_ ? take([] {}) : nullptr;
}

Descriptors::Slot Descriptors::take(std::function<void()> on_release) {
  used_++;
  return {this, [on_release = std::move(on_release)](Descriptors* self) {
            self->used_--;
            on_release();
          }};
}

}  // namespace rdzv
