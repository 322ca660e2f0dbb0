// A subcommand. Its file has a struct for its arguments, a function that binds options to that
// struct's members, and a function that runs it.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "client/cli/parser.hpp"

namespace rdzv::cli {

struct Command {
  const char* name;
  std::function<void(Parser&)> declare;
  // Returns the exit status. main() reports an rdzv::Error or an rdma_rendezvous::Error that it
  // throws, as JSON too if "--json" was given.
  std::function<int()> run;
};

std::vector<Command>& registered_commands();

// Each command's file holds one of these, as a constant at namespace scope.
struct Registration {
  template <class Arguments>
  Registration(const char* name, void (*declare)(Parser&, Arguments&),
               int (*run)(const Arguments&)) noexcept {
    const auto arguments = std::make_shared<Arguments>();
    registered_commands().push_back({name, [=](Parser& parser) { declare(parser, *arguments); },
                                     [=] { return run(*arguments); }});
  }
};

// The command that the words ask for, with its arguments filled in. Null if they asked for the help
// or the version, which has then been printed. Throws Error.
const Command* parse_command_line(const std::vector<std::string>& given);

}  // namespace rdzv::cli
