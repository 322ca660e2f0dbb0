// Small files under /proc and /sys, any of which a sandbox may hide.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/text.hpp"
#include "common/text_file.hpp"

namespace rdzv {

// Empty if it cannot be read.
inline std::string kernel_file(const std::string& path) {
  try {
    return read_file(path, 1 << 20);
  } catch (const ParseError&) {
    return {};
  }
}

// Nothing if it cannot be read, or holds a word such as "max".
inline std::optional<uint64_t> kernel_number(const std::string& path) {
  try {
    return parse_number(kernel_file(path));
  } catch (const ParseError&) {
    return std::nullopt;
  }
}

}  // namespace rdzv
