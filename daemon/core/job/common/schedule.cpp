#include "daemon/core/job/common/schedule.hpp"

#include <algorithm>

namespace rdzv {

Schedule::Schedule(mesh::HostIndex self, uint32_t hosts, uint32_t radix)
    : self_(self), hosts_(hosts), radix_(radix) {
  for (uint64_t stride = 1; stride < hosts; stride *= radix) strides_.push_back(stride);
}

std::vector<mesh::HostIndex> Schedule::targets(uint32_t step) const {
  return neighbours(step, false);
}

std::vector<mesh::HostIndex> Schedule::sources(uint32_t step) const {
  return neighbours(step, true);
}

std::vector<mesh::HostIndex> Schedule::partners() const {
  std::vector<mesh::HostIndex> all;
  for (uint32_t step = 0; step < steps(); step++) {
    for (const mesh::HostIndex target : targets(step)) all.push_back(target);
  }
  return all;
}

std::vector<mesh::HostIndex> Schedule::shares_for(uint32_t step, mesh::HostIndex target) const {
  std::vector<mesh::HostIndex> hosts(std::min(strides_[step], hosts_ - distance_down(target)));
  for (uint32_t i = 0; i < hosts.size(); i++) hosts[i] = (self_ + i) % hosts_;
  return hosts;
}

mesh::HostIndex Schedule::next_hop(uint32_t step, mesh::HostIndex destination) const {
  const uint32_t digit = distance_down(destination) / strides_[step] % radix_;
  return (self_ + hosts_ - digit * strides_[step]) % hosts_;
}

std::vector<mesh::HostIndex> Schedule::neighbours(uint32_t step, bool above) const {
  std::vector<mesh::HostIndex> found;
  for (uint32_t digit = 1; digit < radix_ && digit * strides_[step] < hosts_; digit++) {
    const uint32_t distance = digit * strides_[step];
    found.push_back((self_ + (above ? distance : hosts_ - distance)) % hosts_);
  }
  return found;
}

}  // namespace rdzv
