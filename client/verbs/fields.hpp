// Reads and writes the members of the JSON that ranks send each other. The readers throw
// ParseError, and take null to mean that a member is not there.
#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>
#include <vector>

#include "common/json.hpp"
#include "common/text.hpp"

namespace rdzv::verbs::fields {

using Members = std::vector<std::pair<std::string_view, std::string>>;

inline const json::Value* member(const json::Value& object, std::string_view key) {
  const json::Value* value = object.find(key);
  return value == nullptr || value->type == json::Type::kNull ? nullptr : value;
}

inline const json::Value& required(const json::Value& object, std::string_view key) {
  if (const json::Value* value = member(object, key)) return *value;
  throw ParseError(fmt::format("it has no \"{}\"", key));
}

// A number that must be there, unless it has a fallback.
inline uint64_t number(const json::Value& object, std::string_view key, uint64_t most,
                       std::optional<uint64_t> fallback = {}) {
  if (fallback && member(object, key) == nullptr) return *fallback;
  const std::string_view digits = required(object, key).raw;
  try {
    return parse_number(digits, most);
  } catch (const ParseError& error) {
    throw ParseError(fmt::format("\"{}\": {}", key, error.what()));
  }
}

inline std::string text(const json::Value& object, std::string_view key) {
  const json::Value* value = member(object, key);
  if (value == nullptr) return "";
  if (value->type != json::Type::kString) {
    throw ParseError(fmt::format("\"{}\" is not a string", key));
  }
  return value->string;
}

inline bool flag(const json::Value& object, std::string_view key) {
  const json::Value* value = member(object, key);
  if (value == nullptr || value->type == json::Type::kBool)
    return value != nullptr && value->raw == "true";
  throw ParseError(fmt::format("\"{}\" is not true or false", key));
}

inline const char* boolean(bool value) { return value ? "true" : "false"; }

template <class Items, class Write>
std::string array_of(const Items& items, Write write) {
  std::vector<std::string> values;
  values.reserve(std::size(items));
  for (const auto& item : items) values.push_back(write(item));
  return json::array(values);
}

}  // namespace rdzv::verbs::fields
