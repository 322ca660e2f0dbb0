#include "client/verbs/regions.hpp"

#include <algorithm>

#include "client/verbs/conference.hpp"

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

RegionsByRail sort_by_rail(const Mesh& mesh, const GivenRegions& given) {
  given.check_addresses();
  RegionsByRail sorted(mesh.rails.size());
  for (size_t i = 0; i < given.count; i++) {
    const auto rail = std::ranges::find(mesh.rails, given.domain(i), &Mesh::Rail::pd);
    if (rail == mesh.rails.end()) {
      throw Error(RDZV_INVALID_ARGUMENT,
                  fmt::format("region {} is not registered in a protection domain of the mesh", i));
    }
    sorted[rail - mesh.rails.begin()].push_back(given.at(i));
  }
  return sorted;
}

std::map<Rank, RegionsByRail> share(rdzv_job* job, const Mesh& mesh, const GivenRegions& given) {
  Conference conference(job, {"share", "share the regions"});
  std::map<Rank, std::string> offers;
  conference.attempt([&] {
    if (rdzv_job_rank(job) != mesh.rank || rdzv_job_size(job) != mesh.size) {
      throw Error(RDZV_INVALID_ARGUMENT, "the job is not the one that made this mesh");
    }
    const std::string mine = fields::array_of(sort_by_rail(mesh, given),
                                              [](const auto& regions) { return to_json(regions); });
    for (const Rank peer : mesh.peers) offers[peer] = mine;
  });
  conference.confer({});

  std::map<Rank, RegionsByRail> shown;
  for (const auto& [peer, text] : conference.tell_each(offers)) {
    for (const json::Value& regions : json::parse(text).children)
      shown[peer].push_back(parse_regions(regions));
  }
  return shown;
}

}  // namespace rdzv::verbs
