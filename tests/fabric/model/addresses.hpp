// What the kernel does with an address, and the header from which a receiver can answer.
#pragma once

#include "tests/fabric/model/wiring.hpp"

namespace model {

struct AddressHandle : ibv_ah {
  Path path;
};

// Gives 0 or an errno. On RoCE that takes a neighbour, the peer or a gateway, and blocks if none
// answers or the host's table is full. Call it without the lock.
int resolve(const ibv_context* context, const ibv_ah_attr& address, Path& path);

// The 40 bytes before a datagram.
std::string global_header(const Path& path);

}  // namespace model
