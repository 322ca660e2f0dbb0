// Shows registered memory to a mesh's peers. These throw Error.
#pragma once

#include <map>
#include <vector>

#include "client/verbs/mesh.hpp"

namespace rdzv::verbs {

// As the caller gave them.
struct GivenRegions {
  ibv_mr* const* regions;
  size_t count;
  const uint64_t* addresses;
  size_t address_count;

  static GivenRegions of(const rdzv_verbs_options& options) {
    return {options.regions, options.region_count, options.region_addresses,
            options.region_address_count};
  }

  void check_addresses() const;
  // Null if that region is.
  const ibv_pd* domain(size_t index) const {
    return regions == nullptr || regions[index] == nullptr ? nullptr : regions[index]->pd;
  }
  rdzv_verbs_region at(size_t index) const;
  // They must all be registered there.
  std::vector<rdzv_verbs_region> all_in(const ibv_pd* pd) const;
};

using RegionsByRail = std::vector<std::vector<rdzv_verbs_region>>;

// Each region on the rail in whose protection domain it is registered.
RegionsByRail sort_by_rail(const Mesh& mesh, const GivenRegions& given);

// What each peer showed. Also throws rdma_rendezvous::Error, if an exchange fails.
std::map<Rank, RegionsByRail> share(rdzv_job* job, const Mesh& mesh, const GivenRegions& given);

}  // namespace rdzv::verbs
