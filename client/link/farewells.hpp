// What a process had to say on leaving a job or a store while its daemon was away. The next daemon
// counts it in for as long as it lives, so that is said when the process next reaches the daemon.
#pragma once

#include <deque>
#include <functional>
#include <string>

#include "common/bytes.hpp"

namespace rdzv {

// All that is to be written on one connection.
using Farewell = std::deque<Bytes>;

void owe_farewell(const std::string& socket, Farewell farewell);
// Forgets those for that socket that `pay` has delivered.
void pay_farewells(const std::string& socket, const std::function<bool(const Farewell&)>& pay);

}  // namespace rdzv
