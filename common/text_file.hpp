// Text files as people save them.
#pragma once

#include <string>
#include <string_view>

#include "common/parse_error.hpp"

namespace rdzv {

struct FileTooLarge : ParseError {
  explicit FileTooLarge(size_t limit);
};

// The bytes of a file or a pipe. Throws ParseError, or FileTooLarge as soon as the limit is passed.
std::string read_file(const std::string& path, size_t limit);

// Appends what `fd` gives to `bytes`. Returns true at its end, and false once `bytes` is longer
// than the limit; it can then be called again with a higher one. Throws ParseError.
bool read_more(int fd, size_t limit, std::string& bytes);

enum class Encoding { kPlain, kMarkedUtf8, kWide };

Encoding encoding_of(std::string_view bytes);

// UTF-8 with LF line ends and no byte-order mark, from UTF-8, UTF-16 or UTF-32 with any line ends.
// Other 8-bit text passes unchanged, since a stray byte in a comment does no harm.
// Throws ParseError.
std::string decode_text(std::string_view bytes);

// The line, from 1, that holds the byte at `offset`.
size_t line_at(std::string_view text, size_t offset);

}  // namespace rdzv
