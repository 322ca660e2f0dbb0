// JSON that is safe on any input: depth is capped, UTF-8 is checked, and a value keeps its exact
// text, so that no number is ever rewritten.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "common/parse_error.hpp"

namespace rdzv::json {

struct SyntaxError : ParseError {
  SyntaxError(const std::string& cause, size_t at) : ParseError(cause), offset(at) {}
  size_t offset;
};

struct TooDeep : SyntaxError {
  using SyntaxError::SyntaxError;
};

// JSON's grammar allows such a number, but parsers refuse it, so no rank could be sure to read it.
struct NumberTooLarge : SyntaxError {
  using SyntaxError::SyntaxError;
};

enum class Type { kNull, kBool, kNumber, kString, kArray, kObject };

struct Value {
  Type type = Type::kNull;
  std::string_view raw;         // its text, within the input
  std::string key;              // if it is a member of an object
  std::string string;           // if it is a string: unescaped
  std::vector<Value> children;  // in order, repeated keys included

  // The first member with that key, or null.
  const Value* find(std::string_view name) const;
};

struct Options {
  size_t max_depth = 128;        // arrays and objects inside one another
  size_t keep_depth = 128;       // deeper values are checked but not kept; 0 keeps only the top one
  size_t max_values = 1 << 23;   // kept
  size_t max_string = SIZE_MAX;  // a longer string or key is checked, but only this much is kept
  // If set, "comments", "trailing commas" and "no-break spaces" are allowed, and reported to it.
  std::function<void(const char* form)> tolerate;
};

// These throw SyntaxError.
Value parse(std::string_view text, const Options& options = {});
// Takes no memory for the values.
void validate(std::string_view text, size_t max_depth = 128);

// Valid JSON without the white space between its tokens. Each token keeps its exact text.
std::string minify(std::string_view valid);

// A JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string string(std::string_view text);

// These join values that are already JSON.
std::string array(const std::vector<std::string>& values);
std::string object(const std::vector<std::pair<std::string_view, std::string>>& members);

std::string numbers(const std::vector<uint32_t>& values);

}  // namespace rdzv::json
