// What the options ask the library to make for a connection, in a mesh or between two peers. These
// throw Error.
#pragma once

#include "client/verbs/mesh.hpp"
#include "client/verbs/settings.hpp"

namespace rdzv::verbs {

// `pd` is the caller's, or null.
void check_options(const rdzv_verbs_options& options, const ibv_pd* pd);

// The most that can wait in a completion queue of the library's own, which must never overflow.
uint64_t most_completions(const rdzv_verbs_options& options, const ibv_qp_cap& capacity,
                          uint64_t queue_pairs);

// How peers reach the options' buffer.
rdzv_verbs_region region_of(const ibv_mr& buffer, const Tuning& tuning);

// A new queue pair on that rail, whose endpoint shows the regions.
Mesh::Connection create_connection(const rdzv_verbs_rail& rail, const rdzv_verbs_options& options,
                                   const ibv_qp_cap& capacity,
                                   const std::vector<rdzv_verbs_region>& regions);

}  // namespace rdzv::verbs
