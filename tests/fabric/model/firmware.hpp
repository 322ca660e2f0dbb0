#pragma once

#include <string>

#include "tests/fabric/model/verbs.hpp"

namespace model {

// Adds a line to the file `log`: the port, the process, the name and the value.
void record(const ibv_context* context, const char* name, uint64_t value = 0);

// Records a command, and waits while the device carries out those before it, of any process, and
// then this one. Call it without the lock.
void command(const ibv_context* context, const char* name, uint64_t value = 0);

}  // namespace model
