// Builds the arguments of ibv_modify_qp for a connection. Pure: it touches no device.
#pragma once

#include <array>

#include "client/verbs/endpoint.hpp"
#include "client/verbs/settings.hpp"

namespace rdzv::verbs {

struct Transition {
  const char* state;
  ibv_qp_attr attributes;
  int mask;
};

// To INIT, RTR and RTS, for a queue pair of type RC or UC.
std::array<Transition, 3> transitions(ibv_qp_type type, const Endpoint& local,
                                      const Endpoint& remote, const Tuning& tuning);
// The same for one of type UD.
std::array<Transition, 3> datagram_transitions(const Endpoint& local, const Tuning& tuning);

ibv_ah_attr address_handle(const Endpoint& local, const Endpoint& remote, const Tuning& tuning);
ibv_mtu path_mtu(const Endpoint& local, const Endpoint& remote, const Tuning& tuning);

}  // namespace rdzv::verbs
