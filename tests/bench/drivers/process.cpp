#include "tests/bench/drivers/process.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <stdexcept>
#include <system_error>

namespace rdzv::bench {
namespace {

pid_t fork_child(const std::function<void()>& body) {
  const pid_t child = fork();
  require_call(child >= 0, "fork");
  if (child == 0) _exit(exit_status(body));
  return child;
}

}  // namespace

void require(bool ok, const char* failure) {
  if (!ok) throw std::runtime_error(failure);
}

void require_call(bool ok, const char* call) {
  if (!ok) throw std::system_error(errno, std::generic_category(), call);
}

int exit_status(const std::function<void()>& body) {
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", program_invocation_short_name, error.what());
    return 1;
  }
}

int run_driver(int argc, char** argv, const std::function<void(const Arguments&)>& body) {
  return exit_status([&] {
    require(argc >= 3, "expected RANKS JOBS. Start drivers with ./dev bench");
    body({static_cast<uint32_t>(std::stoul(argv[1])),
          static_cast<uint32_t>(std::stoul(argv[2])),
          {argv + 3, argv + argc}});
  });
}

pid_t fork_server(const std::function<void()>& body) { return fork_child(body); }

void fork_ranks(uint32_t ranks, const std::function<void(uint32_t)>& body) {
  for (uint32_t rank = 0; rank < ranks; rank++) fork_child([&] { body(rank); });
  for (uint32_t ended = 0; ended < ranks; ended++) {
    int status = 0;
    require_call(wait(&status) > 0, "wait");
    require(status == 0, "a rank or the server failed");
  }
}

void grow_descriptor_table(uint32_t ranks) {
  const int highest = fcntl(STDOUT_FILENO, F_DUPFD, 2 * ranks + 64);
  require_call(highest >= 0, "growing the descriptor table");
  close(highest);
}

}  // namespace rdzv::bench
