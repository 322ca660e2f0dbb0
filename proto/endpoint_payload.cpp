#include "proto/endpoint_payload.hpp"

#include <algorithm>

namespace rdzv {
namespace {

bool is_space(char byte) { return static_cast<unsigned char>(byte) <= ' '; }

bool is_mark(char byte) {
  return byte == '{' || byte == '}' || byte == '[' || byte == ']' || byte == ',' || byte == ':';
}

// Takes a string, a mark or a word off the front. Empty at the end.
std::string_view take_token(std::string_view& text) {
  while (!text.empty() && is_space(text[0])) text.remove_prefix(1);
  if (text.empty()) return text;
  size_t end = 1;
  if (text[0] == '"') {
    while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
    end++;
  } else if (!is_mark(text[0])) {
    while (end < text.size() && !is_mark(text[end]) && !is_space(text[end])) end++;
  }
  const std::string_view token = text.substr(0, end);
  text.remove_prefix(token.size());
  return token;
}

std::string_view next_token(std::string_view text) { return take_token(text); }

std::string_view take_value(std::string_view& text) {
  const std::string_view first = take_token(text);
  for (size_t depth = first == "{" || first == "[" ? 1 : 0; depth > 0 && !text.empty();) {
    const std::string_view token = take_token(text);
    if (token == "{" || token == "[") depth++;
    if (token == "}" || token == "]") depth--;
  }
  return {first.data(), text.data()};
}

bool is_string(std::string_view token, std::string_view content) {
  return token.size() == content.size() + 2 && token[0] == '"' &&
         token.substr(1, content.size()) == content;
}

bool is_whole_number(std::string_view value) {
  return !value.empty() &&
         std::ranges::all_of(value, [](char byte) { return byte >= '0' && byte <= '9'; });
}

}  // namespace

bool is_endpoints(std::string_view json) {
  json = json.substr(0, kEndpointSample);
  for (auto token = next_token(json); token != "{"; token = next_token(json)) {
    if (token != "[" && token != "]" && token != "," && token != "null") return false;
    take_token(json);
  }
  return is_whole_number(member_of(json, "num")) && is_whole_number(member_of(json, "lid"));
}

std::string_view member_of(std::string_view json, std::string_view key) {
  if (take_token(json) != "{") return {};
  do {
    const std::string_view name = take_token(json);
    if (take_token(json) != ":") return {};
    const std::string_view value = take_value(json);
    if (is_string(name, key)) return value;
  } while (take_token(json) == ",");
  return {};
}

std::string without_memory_keys(std::string_view json) {
  std::string kept;
  kept.reserve(json.size());
  for (auto token = take_token(json); !token.empty(); token = take_token(json)) {
    if (!(is_string(token, "regions") || is_string(token, "rkey")) || next_token(json) != ":") {
      kept += token;
      continue;
    }
    take_token(json);
    take_value(json);
    if (kept.ends_with(',')) {
      kept.pop_back();
    } else if (next_token(json) == ",") {
      take_token(json);
    }
  }
  return kept;
}

}  // namespace rdzv
