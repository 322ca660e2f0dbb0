#pragma once

#include <string>
#include <string_view>

namespace rdzv::cli {

// Gives a file new contents in one step, so that no reader sees half of them. Everyone may read it.
// Throws Error.
void replace_file(const std::string& path, std::string_view contents);

}  // namespace rdzv::cli
