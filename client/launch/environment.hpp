#pragma once

#include <unistd.h>

#include <charconv>
#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/parse_error.hpp"
#include "common/text.hpp"

namespace rdzv {

// A value as it was given, and the option or variables that gave it. Empty counts as not given.
struct Given {
  std::string value;
  std::string source;

  explicit operator bool() const { return !value.empty(); }
  bool has(std::string_view part) const { return value.find(part) != std::string::npos; }

  // Nothing unless it is a whole number of 32 bits.
  std::optional<uint32_t> number() const {
    const std::string_view text = trim(value);
    uint32_t whole = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), whole);
    return error == std::errc() && end == text.end() ? std::optional(whole) : std::nullopt;
  }

  // Makes a name longer by a part, if that is given, and the mark that goes before it.
  void append(std::string_view mark, const Given& part) {
    if (!part) return;
    value.append(mark).append(part.value);
    source.append(source.empty() ? "" : ", ").append(part.source);
  }
};

// Whether both are given and say the same, so that "03" agrees with "3".
inline bool agree(const Given& a, const Given& b) {
  return a && (a.value == b.value || (a.number() && a.number() == b.number()));
}

inline bool disagree(const Given& a, const Given& b) { return a && b && !agree(a, b); }

inline Given first_given(std::initializer_list<Given> candidates) {
  for (const Given& given : candidates) {
    if (given) return given;
  }
  return {};
}

// Looks a variable up, as getenv does. It lists this process's variables, unless it is given
// others.
struct Environment {
  template <class LookUp>
  requires std::is_invocable_r_v<const char*, LookUp, const char*> Environment(LookUp look_up)
      : get(std::move(look_up)) {}  // NOLINT(*-explicit-*)

  // A null name is an empty cell of a table.
  Given operator[](const char* name) const {
    const char* value = name == nullptr ? nullptr : get(name);
    return {value == nullptr ? "" : value, name == nullptr ? "" : name};
  }

  std::function<const char*(const char*)> get;
  std::function<std::vector<std::string>()> names = [] {
    std::vector<std::string> all;
    for (char** each = environ; each != nullptr && *each != nullptr; each++) {
      all.emplace_back(*each, std::strcspn(*each, "="));
    }
    return all;
  };
};

inline Given variable(const Environment& environment, const char* name) {
  return environment[name];
}

}  // namespace rdzv
