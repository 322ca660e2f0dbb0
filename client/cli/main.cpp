// Parses the command line, runs one command, and reports how it failed.
#include <fcntl.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <rdma_rendezvous/error.hpp>
#include <system_error>

#include "client/cli/command.hpp"
#include "client/cli/output.hpp"
#include "client/launch/own_variables.hpp"
#include "common/json.hpp"
#include "common/parse_error.hpp"
#include "proto/error.hpp"

namespace rdzv::cli {
namespace {

// Otherwise a socket could take a closed stream's number, and get what we print. Each is opened
// the wrong way round, so that using it still fails.
void occupy_closed_streams() {
  for (int fd = 0; fd < 3; fd++) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", fd == 0 ? O_WRONLY : O_RDONLY);
  }
}

int report(const Error& error, const std::vector<std::string>& words) {
  say(error.message);
  const auto options_end = std::ranges::find(words, "--");
  if (std::find(words.begin(), options_end, "--json") != options_end) {
    std::vector<std::pair<std::string_view, std::string>> members{
        {"error", json::string(code_name(error.code))}, {"message", json::string(error.message)}};
    if (error.code == RDZV_TIMEOUT || !error.ranks.empty()) {
      members.emplace_back(error.code == RDZV_TIMEOUT ? "missing" : "ranks",
                           json::numbers(error.ranks.list()));
    }
    std::puts(json::object(members).c_str());
  }
  return exit_status(error.code);
}

int run(const std::vector<std::string>& words) {
  try {
    const Command* command = parse_command_line(words);
    const int status = command != nullptr ? command->run() : 0;
    flush_output();
    return status;
  } catch (const Error& error) {
    return report(error, words);
  } catch (const rdma_rendezvous::Error& error) {
    return report({error.code(), error.what(), error.ranks()}, words);
  } catch (const ParseError& error) {
    return report({RDZV_INVALID_ARGUMENT, error.what()}, words);
  } catch (const std::system_error& error) {
    return report({RDZV_IO, error.what()}, words);
  } catch (const std::bad_alloc&) {
    return report({RDZV_INTERNAL, "out of memory"}, words);
  } catch (const std::exception& error) {
    return report({RDZV_INTERNAL, error.what()}, words);
  }
}

}  // namespace
}  // namespace rdzv::cli

int main(int argc, char** argv) {
  rdzv::cli::occupy_closed_streams();
  for (const char* name : rdzv::stale_variables(::getenv)) unsetenv(name);
  return rdzv::cli::run({argv + std::min(argc, 1), argv + argc});
}
