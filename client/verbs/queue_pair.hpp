// Describes and connects one queue pair. These throw Error.
#pragma once

#include "client/verbs/endpoint.hpp"
#include "client/verbs/settings.hpp"

namespace rdzv::verbs {

// `port` with the queue pair's number and a fresh PSN.
Endpoint describe(const ibv_qp& qp, Endpoint port);

// An address that does not resolve is tried again for the tuning's answer_timeout. A queue pair
// that is in INIT keeps its access flags, unless the tuning's were given.
void connect(ibv_qp& qp, const Endpoint& local, const Endpoint& remote, const Tuning& tuning);

// From any state, so that it can be connected again.
void reset(ibv_qp& qp);

// What the caller gave a queue pair that it took to INIT itself. Nothing in any other state.
std::optional<ibv_qp_attr> callers_settings(ibv_qp& qp);

// Whether the kernel failed to resolve that address because its table of neighbours is full.
bool lacks_neighbour_entry(int error, const Endpoint& remote);
// For an address that does not resolve.
std::string resolving_advice(const Endpoint& remote, bool table_is_full);

// For a queue pair of type UD.
void activate(ibv_qp& qp, const Endpoint& local, const Tuning& tuning);
ibv_ah* create_ah(ibv_pd& pd, const Endpoint& local, const Endpoint& remote, const Tuning& tuning);

}  // namespace rdzv::verbs
