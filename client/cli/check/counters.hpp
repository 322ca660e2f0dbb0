// A port's error counters, from sysfs.
#pragma once

#include <string_view>

#include "client/cli/check/fabric.hpp"

namespace rdzv::check {

// Those that the port has.
Counters read_counters(const Endpoint& port);
Counters rise_between(const Counters& before, const Counters& after);

// Whether it also rises on a sound port whose partner is at fault.
bool counts_retries(std::string_view name);

}  // namespace rdzv::check
