#include "client/launch/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace rdzv {

std::string Wording::option(std::string_view name) const {
  if (caller_ == RDZV_CALLER_CPP) return fmt::format("Options::{}", name);
  if (caller_ == RDZV_CALLER_PYTHON) return fmt::format("join({}=...)", name);
  if (is_command_line()) {
    std::string flag = fmt::format("--{}", name);
    std::ranges::replace(flag, '_', '-');
    return flag;
  }
  const char* unit = name == "timeout" || name == "retry_delay" ? "_ms" : "";
  if (caller_ == kCallerWithArguments) return fmt::format("`{}{}`", name, unit);
  return fmt::format("rdzv_options.{}{}", name, unit);
}

std::string Wording::option(std::string_view name, std::string_view value) const {
  return is_command_line() ? fmt::format("{} {}", option(name), value) : option(name);
}

const char* Wording::mesh() const {
  switch (caller_) {
    case RDZV_CALLER_CPP: return "Options::network_as_mesh";
    case RDZV_CALLER_PYTHON: return "join(mesh=True)";
    case RDZV_CALLER_COMMAND_LINE: return "--mesh";
    default: return "the flag RDZV_NETWORK_AS_MESH";
  }
}

const char* Wording::finish_the_call() const {
  switch (caller_) {
    case RDZV_CALLER_CPP: return "Call Job::finish() until it ends";
    case RDZV_CALLER_PYTHON: return "Wait until it has returned";
    default: return "Call rdzv_finish until it ends";
  }
}

const char* Wording::leave() const {
  switch (caller_) {
    case RDZV_CALLER_CPP: return "destroy its Job";
    case RDZV_CALLER_PYTHON: return "call close()";
    default: return "call rdzv_leave";
  }
}

}  // namespace rdzv
