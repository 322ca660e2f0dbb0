#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace rdzv {

std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

// The length of the well-formed UTF-8 character that `text` starts with, or 0.
size_t utf8_length(std::string_view text);

// `text` made safe for a terminal or a log: control characters, direction overrides and bytes
// that are not UTF-8 become \xNN.
std::string printable(std::string_view text);

// `text` in double quotes for a message: printable, and cut short if it is long.
std::string quote(std::string_view text);

// Decimal digits only, so "010" is ten. Throws ParseError.
uint64_t parse_number(std::string_view text, uint64_t max = UINT64_MAX);

// "16 MiB", or "1000 bytes" where no unit divides it.
std::string format_size(uint64_t bytes);

std::string base64(std::string_view bytes);

// The C library's description of an errno value.
std::string errno_text(int error);

}  // namespace rdzv
