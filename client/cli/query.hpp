#pragma once

#include <string>

#include "client/link/daemon_query.hpp"

namespace rdzv::cli {

// A command's question to the daemon at `socket`, or if that is empty at the variable's or the
// default. It waits for a daemon that is starting. Throws Error.
class Query : public DaemonQuery {
 public:
  Query(const std::string& socket, const local::Request& request, Duration patience = 10s);
};

}  // namespace rdzv::cli
