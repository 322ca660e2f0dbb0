// How a newcomer finds the root of a private launch that is running. The root moves when the ranks
// on its host have gone, and its daemon goes with them, so the other hosts are asked.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/address.hpp"

namespace rdzv::cli {

struct Sighting {
  std::optional<HostPort> root;  // it has just answered
  std::string problem;           // otherwise
};

// Asks the daemon at `socket`, and through it those at `places`, of which a launch on one host has
// none. Throws Error.
Sighting ask_for_root(const std::string& socket, const std::string& launch,
                      const std::vector<HostPort>& places);

}  // namespace rdzv::cli
