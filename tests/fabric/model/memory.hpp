#pragma once

#include <string>

#include "tests/fabric/model/state.hpp"

namespace model {

// Copies `data` to the registered memory of any process if `access` has a right to write, and
// otherwise from it. It fails unless keys, rights and bounds allow that. It needs the lock.
bool copy(uint32_t pd, const Places& places, std::string& data, unsigned access);

}  // namespace model
