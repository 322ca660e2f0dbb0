// What a message calls an option or a function, in the language of whoever will read it.
#pragma once

#include <fmt/core.h>
#include <rdma_rendezvous/rendezvous.h>

#include <algorithm>
#include <string>

namespace rdzv {

// The caller of rdzv_exchange_network, whose arguments stand for the options.
constexpr int64_t kCallerWithArguments = -1;

struct Wording {
  const char* form = "rdzv_options.{0}{1}";            // of an option's name and its unit
  const char* mesh = "the flag RDZV_NETWORK_AS_MESH";  // how to run a network file as a mesh job
  const char* finish_the_call = "Call rdzv_finish until it ends";
  const char* leave = "call rdzv_leave";  // all that a forked child may do

  // One of RDZV_CALLER_*. A caller that a later release adds gets C's words.
  static Wording of(int64_t caller) {
    switch (caller) {
      case RDZV_CALLER_CPP:
        return {"Options::{0}", "Options::network_as_mesh", "Call Job::finish() until it ends",
                "destroy its Job"};
      case RDZV_CALLER_PYTHON:
        return {"join({0}=...)", "join(mesh=True)", "Wait until it has returned", "call close()"};
      case RDZV_CALLER_COMMAND_LINE: return {"--{0}", "--mesh"};
      case kCallerWithArguments: return {"`{0}{1}`"};
      default: return {};
    }
  }

  bool is_command_line() const { return *form == '-'; }

  // `name` is the member of the C++ Options, such as "retry_delay". Where the reader is told to
  // give it, the command line also shows a value, such as "NAME".
  std::string option(std::string_view name, std::string_view value = "") const {
    const char* unit = name == "timeout" || name == "retry_delay" ? "_ms" : "";
    std::string text = fmt::format(fmt::runtime(form), name, unit);
    if (!is_command_line()) return text;
    std::ranges::replace(text, '_', '-');
    return value.empty() ? text : fmt::format("{} {}", text, value);
  }
};

}  // namespace rdzv
