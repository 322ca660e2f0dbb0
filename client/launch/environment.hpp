#pragma once

#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/parse_error.hpp"
#include "common/text.hpp"

namespace rdzv {

// Looks a variable up, as getenv does. It lists this process's variables, unless it is given
// others.
struct Environment {
  Environment() = default;
  template <class LookUp>
  requires std::is_invocable_r_v<const char*, LookUp, const char*> Environment(LookUp look_up)
      : get(std::move(look_up)) {}  // NOLINT(*-explicit-*)

  std::function<const char*(const char*)> get;
  std::function<std::vector<std::string>()> names = [] {
    std::vector<std::string> all;
    for (char** each = environ; each != nullptr && *each != nullptr; each++) {
      all.emplace_back(*each, std::strcspn(*each, "="));
    }
    return all;
  };
};

// A value as it was given, and the option or variables that gave it. Empty counts as not given.
struct Given {
  std::string value;
  std::string source;

  explicit operator bool() const { return !value.empty(); }

  // Nothing unless it is a whole number of 32 bits.
  std::optional<uint32_t> number() const {
    if (value.empty()) return std::nullopt;
    try {
      return parse_number(value, UINT32_MAX);
    } catch (const ParseError&) {
      return std::nullopt;
    }
  }
};

// Whether both are given and say the same, so that "03" agrees with "3".
inline bool agree(const Given& a, const Given& b) {
  return a && (a.value == b.value || (a.number() && a.number() == b.number()));
}

inline bool disagree(const Given& a, const Given& b) { return a && b && !agree(a, b); }

inline Given variable(const Environment& environment, const char* name) {
  const char* value = environment.get(name);
  return {value == nullptr ? "" : value, name};
}

inline Given first_given(std::initializer_list<Given> candidates) {
  for (const Given& given : candidates) {
    if (given) return given;
  }
  return {};
}

// Makes `name` longer by a part and the mark that goes before it.
inline void append(Given& name, std::string_view mark, const Given& part) {
  name.value.append(mark).append(part.value);
  name.source.append(name.source.empty() ? "" : ", ").append(part.source);
}

}  // namespace rdzv
