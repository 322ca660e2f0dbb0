// Handles that were closed while their daemon was away. The next daemon takes them for open as long
// as this process lives, so it is told when the process next reaches it.
#pragma once

#include <string>

#include "proto/store.hpp"

namespace rdzv::store {

void owe_farewell(const std::string& socket, Open open);
// Does not block.
void pay_farewells(const std::string& socket);

}  // namespace rdzv::store
