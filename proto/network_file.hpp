// The network file of ibverbs-rs. docs/reference/files.md describes it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/address.hpp"

namespace rdzv {

struct NetworkFile {
  std::vector<HostPort> hosts;       // by rank
  std::vector<std::string> devices;  // by rank; empty where "ibdev" is missing
  std::string warning;               // why an ibverbs-rs rank would refuse the file, if it would
};

// These throw Error.
NetworkFile parse_network_file(std::string_view bytes, const std::string& file_name);
NetworkFile load_network_file(const std::string& path);

}  // namespace rdzv
