// Describes and connects one queue pair. These throw Error.
#pragma once

#include "client/verbs/endpoint.hpp"
#include "client/verbs/settings.hpp"

namespace rdzv::verbs {

// `port` with the queue pair's number and a fresh PSN.
Endpoint describe(const ibv_qp& qp, Endpoint port);

// An address that does not resolve is tried again for the tuning's answer_timeout.
void connect(ibv_qp& qp, const Endpoint& local, const Endpoint& remote, const Tuning& tuning);

// For a queue pair of type UD.
void activate(ibv_qp& qp, const Endpoint& local, const Tuning& tuning);
ibv_ah* create_ah(ibv_pd& pd, const Endpoint& local, const Endpoint& remote, const Tuning& tuning);

}  // namespace rdzv::verbs
