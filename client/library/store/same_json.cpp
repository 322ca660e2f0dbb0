#include "client/library/store/same_json.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "common/json.hpp"

namespace rdzv::store {
namespace {

// Whole numbers are left out, since a double does not hold them all.
std::optional<double> fraction_in(std::string_view number) {
  double value = 0;
  if (number.find_first_of(".eE") == std::string_view::npos ||
      std::from_chars(number.data(), number.data() + number.size(), value).ec != std::errc()) {
    return std::nullopt;
  }
  return value;
}

bool is_same(json::Value& one, json::Value& other) {
  if (one.type != other.type || one.key != other.key) return false;
  if (one.raw == other.raw) return true;
  if (one.type == json::Type::kString) return one.string == other.string;
  if (one.type == json::Type::kNumber) {
    return fraction_in(one.raw) && fraction_in(one.raw) == fraction_in(other.raw);
  }
  if (one.type == json::Type::kObject) {
    std::ranges::stable_sort(one.children, {}, &json::Value::key);
    std::ranges::stable_sort(other.children, {}, &json::Value::key);
  }
  return one.type >= json::Type::kArray &&
         std::ranges::equal(one.children, other.children, is_same);
}

}  // namespace

bool is_same_json(std::string_view one, std::string_view other) try {
  const json::Options whole{.max_depth = 1024, .keep_depth = 1024, .max_values = 1 << 20};
  json::Value first = json::parse(one, whole);
  json::Value second = json::parse(other, whole);
  return is_same(first, second);
} catch (const ParseError&) {
  return false;
}

}  // namespace rdzv::store
