// The system calls that make TCP sockets, and their errors in the core's words.
#pragma once

#include <vector>

#include "common/fd.hpp"
#include "daemon/core/runtime/events.hpp"

namespace rdzv::tcp {

// A non-blocking socket, or the errno value that says why there is none.
struct Opened {
  Fd socket;
  int error = 0;
};

// "::" also takes IPv4, unless one of `companions` is an IPv4 address with the same port.
Opened listen(const Address& address, const std::vector<Address>& companions);
// New diallers get no answer from now on, and so try again. Those half way in still arrive.
void ignore_new_diallers(int listener);

// Once the socket is writable, dial_result() gives 0 or an errno value.
Opened dial(const Address& address);
int dial_result(int socket);

Fault connection_fault(int error);
Fault listen_fault(int error);

}  // namespace rdzv::tcp
