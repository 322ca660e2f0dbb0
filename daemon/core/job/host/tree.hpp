// A job's host list as a tree. The first hosts dial the root, each of those is the parent of as
// many more, and so on. Every host works out its own way up, and no two need agree.
#pragma once

#include "daemon/core/net/tunnels.hpp"

namespace rdzv {

// How the host of `member` reaches `root` through its ancestors. It gives no link if it has none.
Locator::Bypass through_ancestors(Tunnels& tunnels, const Self& self, Uid uid,
                                  const BasicMeshRank<Bytes>& member, const HostPort& root,
                                  Duration timeout);

// The same on all hosts that were given one list for a job of one size, and 0 if there is no list.
uint64_t tree_of(const Bytes& placement, uint32_t size);

inline bool lists_hosts(const Bytes& placement) {
  return !placement.empty() && placement.view()[0] != 0;
}

// For a message that each host of that tree sends, and that calls with this timeout wait on.
inline Pace in_wave(uint64_t tree, uint64_t wave, Duration timeout) {
  return tree == 0 ? Pace() : Pace{Pace::within(timeout).hold, tree, wave | 1};
}

}  // namespace rdzv
