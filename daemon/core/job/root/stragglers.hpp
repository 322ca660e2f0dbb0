// Finds the ranks that an evicting shrink goes on without. The deadline must have passed for at
// least half of the members, so that a few impatient ranks cannot throw out the rest. Ranks on a
// host that is out of reach are left to HostWatch, whose verdict can be taken back.
#pragma once

#include <map>

#include "daemon/core/job/root/host_watch.hpp"

namespace rdzv {

class Stragglers {
 public:
  // Call it again and again while a successor is wanted.
  RankSet find(const Seats& seats, const HostWatch& hosts, Time now);

 private:
  // Of the hosts with a rank whose call may be on its way.
  std::map<mesh::HostIndex, Time> answering_since_;
};

}  // namespace rdzv
