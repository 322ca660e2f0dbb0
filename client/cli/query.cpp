#include "client/cli/query.hpp"

#include <cstdlib>

#include "client/launch/job_plan.hpp"

namespace rdzv::cli {
namespace {

DaemonLink connect_to(const std::string& socket) {
  DaemonLink link(choose_socket(socket.c_str(), ::getenv));
  link.connect();
  return link;
}

}  // namespace

Query::Query(const std::string& socket, const local::Request& request, Duration patience)
    : DaemonQuery(connect_to(socket), request, patience) {}

}  // namespace rdzv::cli
