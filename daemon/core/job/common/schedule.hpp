// Who sends to whom in an all-to-all among `hosts` hosts (Bruck's algorithm). In the step of stride
// radix^s, a host sends to the hosts 1 to radix-1 strides below it, and hears from as many above.
// Up to the radix, that is one step in which every host sends to every other.
#pragma once

#include <vector>

#include "proto/mesh.hpp"

namespace rdzv {

class Schedule {
 public:
  Schedule(mesh::HostIndex self, uint32_t hosts, uint32_t radix);

  uint32_t steps() const { return static_cast<uint32_t>(strides_.size()); }
  std::vector<mesh::HostIndex> targets(uint32_t step) const;
  std::vector<mesh::HostIndex> sources(uint32_t step) const;
  // The targets of all steps.
  std::vector<mesh::HostIndex> partners() const;

  // When everyone gets everything: the hosts whose shares go to `target` in this step.
  std::vector<mesh::HostIndex> shares_for(uint32_t step, mesh::HostIndex target) const;
  // When a parcel is for one host: where it goes in this step, which may be nowhere else.
  mesh::HostIndex next_hop(uint32_t step, mesh::HostIndex destination) const;

  mesh::HostIndex self() const { return self_; }
  uint32_t hosts() const { return hosts_; }

 private:
  std::vector<mesh::HostIndex> neighbours(uint32_t step, bool above) const;
  uint32_t distance_down(mesh::HostIndex to) const { return (self_ + hosts_ - to) % hosts_; }

  mesh::HostIndex self_;
  uint32_t hosts_;
  uint32_t radix_;
  std::vector<uint32_t> strides_;
};

}  // namespace rdzv
