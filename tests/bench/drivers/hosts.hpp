// The hosts of a trial. They are addresses on one loopback device, unless the benchmark has made a
// network namespace for each, to put a delay between them. benchmark/hosts.py is the other side.
#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <string>

#include "common/fd.hpp"

namespace rdzv::bench {

std::string address_of(uint32_t host);

// Sockets that the calling thread opens from now on belong to that host.
void enter_host(uint32_t host);

sockaddr_in tcp_address(uint32_t host, uint16_t port);
// Enters the host, and listens there.
Fd listen_on(uint32_t host, uint16_t port);

}  // namespace rdzv::bench
