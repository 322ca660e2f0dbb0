// SHA-256 (FIPS 180-4). The client library links no library that has it.
#pragma once

#include <string>
#include <string_view>

namespace rdzv {

// As 64 hexadecimal digits.
std::string sha256(std::string_view bytes);

}  // namespace rdzv
