#include "common/text_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/stringbuffer.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>

#include "common/fd.hpp"
#include "common/text.hpp"

namespace rdzv {
namespace {

// Counts reads past the end too, since the stream above it reads one code unit ahead.
struct Source : rapidjson::MemoryStream {
  explicit Source(std::string_view bytes) : MemoryStream(bytes.data(), bytes.size()) {}

  Ch Take() {
    taken++;
    return MemoryStream::Take();
  }

  size_t taken = 0;
};

using Units = rapidjson::AutoUTFInputStream<unsigned, Source>;

// RapidJSON decides by four bytes that hold a mark or two Latin characters. This is for the rest:
// UTF-16 that is empty, or that begins with # and a comment in another script.
rapidjson::UTFType if_undecided(std::string_view bytes) {
  if (bytes.size() < 2) return rapidjson::kUTF8;
  if (bytes[0] == 0 || bytes == "\xfe\xff") return rapidjson::kUTF16BE;
  return bytes[1] == 0 || bytes == "\xff\xfe" ? rapidjson::kUTF16LE : rapidjson::kUTF8;
}

std::string from_wide(std::string_view bytes) {
  using Transcoder = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>;
  Source source(bytes);
  Units units(source, if_undecided(bytes));
  rapidjson::StringBuffer buffer;
  bool whole = true;
  while (whole && source.taken <= bytes.size()) whole = Transcoder::Transcode(units, buffer);
  std::string text(buffer.GetString(), buffer.GetSize());
  const size_t width = units.GetType() >= rapidjson::kUTF32LE ? 4 : 2;
  if (whole && bytes.size() % width == 0) return text;
  throw ParseError(fmt::format("it looks like UTF-{} but is damaged on line {}; save it as UTF-8",
                               8 * width, line_at(text, text.size())));
}

ParseError unreadable() { return ParseError("cannot read it: " + errno_text(errno)); }

void unify_line_ends(std::string& text) {
  size_t kept = 0;
  char previous = 0;
  for (const char c : text) {
    if (c != '\n' || previous != '\r') text[kept++] = c == '\r' ? '\n' : c;
    previous = c;
  }
  text.resize(kept);
}

}  // namespace

FileTooLarge::FileTooLarge(size_t limit)
    : ParseError(fmt::format("it is larger than the limit of {}", format_size(limit))) {}

std::string read_file(const std::string& path, size_t limit) {
  const Fd file(TEMP_FAILURE_RETRY(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY)));
  if (!file) throw unreadable();
  std::string bytes;
  if (struct stat status{}; ::fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode)) {
    if (static_cast<uint64_t>(status.st_size) > limit) throw FileTooLarge(limit);
    bytes.reserve(status.st_size);
  }
  if (!read_more(file.get(), limit, bytes)) throw FileTooLarge(limit);
  return bytes;
}

bool read_more(int fd, size_t limit, std::string& bytes) {
  std::string piece(size_t{64} << 10, '\0');
  while (bytes.size() <= limit) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(fd, piece.data(), piece.size()));
    if (count < 0) throw unreadable();
    if (count == 0) return true;
    bytes.append(piece, 0, count);
  }
  return false;
}

Encoding encoding_of(std::string_view bytes) {
  Source source(bytes);
  const Units units(source, if_undecided(bytes));
  if (units.GetType() != rapidjson::kUTF8) return Encoding::kWide;
  return units.HasBOM() ? Encoding::kMarkedUtf8 : Encoding::kPlain;
}

std::string decode_text(std::string_view bytes) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  std::string text = encoding_of(bytes) == Encoding::kWide ? from_wide(bytes) : std::string(bytes);
  // A tool that does not know the mark keeps it as text, and then adds its own.
  size_t start = 0;
  while (std::string_view(text).substr(start).starts_with(kMark)) start += kMark.size();
  text.erase(0, start);
  unify_line_ends(text);
  if (const size_t nul = text.find('\0'); nul != std::string::npos) {
    throw ParseError(fmt::format("it is not text: line {} has a NUL byte", line_at(text, nul)));
  }
  return text;
}

size_t line_at(std::string_view text, size_t offset) {
  text = text.substr(0, offset);
  return 1 + std::count(text.begin(), text.end(), '\n');
}

}  // namespace rdzv
