// From the "listen" setting to the addresses of the mesh port.
#pragma once

#include <vector>

#include "common/address.hpp"

namespace rdzv {

// An address stands for itself, and a network or an interface for this host's addresses in it, as
// they are now. Throws std::runtime_error if one of those has none.
std::vector<Address> listen_addresses(const std::vector<HostPort>& places);

// Whether a network or an interface now has an address that is not among `listening`.
bool has_new_address(const std::vector<HostPort>& places, const std::vector<Address>& listening);

}  // namespace rdzv
