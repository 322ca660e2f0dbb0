#include "common/text.hpp"

#include <fmt/core.h>
#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

#include <algorithm>
#include <charconv>
#include <system_error>

#include "common/parse_error.hpp"

namespace rdzv {
namespace {

bool disturbs_display(std::string_view character) {
  const auto first = static_cast<uint8_t>(character[0]);
  if (character.size() == 1) return first < 0x20 || first == 0x7f;
  if (character.size() == 2) return first == 0xc2 && static_cast<uint8_t>(character[1]) < 0xa0;
  const auto last = static_cast<uint8_t>(character.back());
  // U+2028 to U+202E and U+2066 to U+2069: line separators and direction overrides.
  return (character.starts_with("\xe2\x80") && last >= 0xa8 && last <= 0xae) ||
         (character.starts_with("\xe2\x81") && last >= 0xa6 && last <= 0xa9);
}

}  // namespace

std::string_view trim(std::string_view text) {
  // Not find_first_not_of, which makes a call for each byte: a payload may end in megabytes of
  // these.
  const auto is_space = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  text.remove_suffix(std::find_if_not(text.rbegin(), text.rend(), is_space) - text.rbegin());
  text.remove_prefix(std::find_if_not(text.begin(), text.end(), is_space) - text.begin());
  return text;
}

std::string lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> items;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    items.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  items.push_back(text);
  return items;
}

size_t utf8_length(std::string_view text) {
  rapidjson::MemoryStream stream(text.data(), text.size());
  unsigned code = 0;
  return rapidjson::UTF8<>::Decode(stream, &code) ? stream.Tell() : 0;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = utf8_length(text);
    const std::string_view character = text.substr(0, std::max<size_t>(length, 1));
    if (length == 0 || disturbs_display(character)) {
      for (const char byte : character) {
        result += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
      }
    } else {
      result += character;
    }
    text.remove_prefix(character.size());
  }
  return result;
}

std::string quote(std::string_view text) {
  constexpr size_t kLongest = 255;
  return fmt::format("\"{}{}\"", printable(text.substr(0, kLongest)),
                     text.size() > kLongest ? "..." : "");
}

uint64_t parse_number(std::string_view text, uint64_t max) {
  text = trim(text);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value > max) {
    throw ParseError(fmt::format("{} is not a whole number{}", quote(text),
                                 max == UINT64_MAX ? "" : fmt::format(" from 0 to {}", max)));
  }
  return value;
}

std::string format_size(uint64_t bytes) {
  const char* name = "bytes";
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    if (bytes == 0 || bytes % 1024 != 0) break;
    bytes /= 1024;
    name = unit;
  }
  return fmt::format("{} {}", bytes, name);
}

std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - at);
    uint32_t group = 0;
    for (size_t i = 0; i < count; i++) group |= static_cast<uint8_t>(bytes[at + i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; i++) text += i <= count ? kDigits[group >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

std::string errno_text(int error) { return std::generic_category().message(error); }

}  // namespace rdzv
