// The sockets of the two floors, which do nothing but move bytes whose number both sides know.
#pragma once

#include <cstdint>
#include <span>

#include "common/fd.hpp"

namespace rdzv::bench {

// Servers are numbered. Their names are abstract, and so belong to the network namespace.
Fd listen_locally(uint32_t server, int flags = 0);
Fd connect_locally(uint32_t server);

void send_all(int connection, std::span<const uint8_t> data);
// False if the connection ends first.
bool receive_all(int connection, std::span<uint8_t> data);

}  // namespace rdzv::bench
