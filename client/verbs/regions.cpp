#include "client/verbs/regions.hpp"

#include <algorithm>

#include "client/verbs/collective.hpp"

namespace rdzv::verbs {

void GivenRegions::check_addresses() const {
  if (addresses == nullptr && address_count != 0) {
    throw Error(RDZV_INVALID_ARGUMENT, "region_address_count is set, but region_addresses is NULL");
  }
  if (address_count != 0 && address_count != count) {
    throw Error(RDZV_INVALID_ARGUMENT,
                fmt::format("region_addresses has {} and regions has {}. Give an address for each "
                            "region, or none",
                            address_count, count));
  }
}

rdzv_verbs_region GivenRegions::at(size_t index) const {
  const ibv_mr& region = *regions[index];
  return {address_count == 0 ? reinterpret_cast<uintptr_t>(region.addr) : addresses[index],
          region.length, region.rkey};
}

std::vector<rdzv_verbs_region> GivenRegions::all_in(const ibv_pd* pd) const {
  check_addresses();
  std::vector<rdzv_verbs_region> all;
  for (size_t i = 0; i < count; i++) {
    if (domain(i) != pd)
      throw Error(RDZV_INVALID_ARGUMENT, fmt::format("region {} is not registered in pd", i));
    all.push_back(at(i));
  }
  return all;
}

RegionsByRail sort_by_rail(const Mesh& mesh, const GivenRegions& given) {
  given.check_addresses();
  RegionsByRail sorted(mesh.rails.size());
  for (size_t i = 0; i < given.count; i++) {
    const auto rail = std::ranges::find(mesh.rails, given.domain(i), &Rail::pd);
    if (rail == mesh.rails.end()) {
      throw Error(RDZV_INVALID_ARGUMENT,
                  fmt::format("region {} is not registered in a protection domain of the mesh", i));
    }
    sorted[rail - mesh.rails.begin()].push_back(given.at(i));
  }
  return sorted;
}

std::map<Rank, RegionsByRail> share(rdzv_job* job, const Mesh& mesh, const GivenRegions& given) {
  Collective collective(job, {"share", "share the regions"});
  std::map<Rank, std::string> offers;
  collective.attempt([&] {
    mesh.require_own(job);
    const std::string mine = fields::array_of(sort_by_rail(mesh, given),
                                              [](const auto& regions) { return to_json(regions); });
    for (const Rank peer : mesh.peers) offers[peer] = mine;
  });
  collective.tell_all(collective.marked({}));

  std::map<Rank, RegionsByRail> shown;
  for (const auto& [peer, text] : collective.tell_each(offers)) {
    for (const json::Value& regions : json::parse(text).children)
      shown[peer].push_back(parse_regions(regions));
  }
  return shown;
}

}  // namespace rdzv::verbs
