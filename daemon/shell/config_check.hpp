// --check-config.
#pragma once

#include <string>

#include "daemon/shell/options.hpp"

namespace rdzv {

// What to print if all is well. With no file among the options, it judges the files as the systemd
// unit will read them, which has no fixed user and hands over a key of its own. Throws Error.
std::string check_configuration(Options options);

}  // namespace rdzv
