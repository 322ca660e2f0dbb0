// --secret-file. No option takes the secret itself, since every user can read a command line.
#pragma once

#include <optional>
#include <string>

#include "client/cli/parser.hpp"

namespace rdzv::cli {

// `secret` gets what the file holds.
void declare_secret_option(Parser& parser, std::optional<std::string>& secret);

// Of that secret, or else of the variable's. Empty if there is none. Throws Error.
std::string digest_for(const std::optional<std::string>& secret);

}  // namespace rdzv::cli
