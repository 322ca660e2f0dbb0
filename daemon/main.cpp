#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdio>

#include "daemon/shell/config_check.hpp"
#include "daemon/shell/memory.hpp"
#include "daemon/shell/shell.hpp"
#include "proto/version.hpp"

namespace rdzv {
namespace {

constexpr int kCannotServe = 1;
constexpr int kBadUsage = 2;

// Or a socket would take the number, and the log would go to a client.
void fill_closed_standard_streams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

void run(const Options& options) {
  if (options.task == Options::Task::kHelp) return fmt::print("{}", usage());
  if (options.task == Options::Task::kVersion) {
    return fmt::print("rdma-rendezvousd {}\n", release());
  }
  if (options.task == Options::Task::kCheck) {
    return fmt::print("{}\n", check_configuration(options));
  }
  const Configuration configuration = load_configuration(options);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // the limit on file size also applies to a result's memfd
  Shell(options, configuration, activated_socket()).run();
}

int complain(const std::exception& error, int status) {
  std::fprintf(stderr, "rdma-rendezvousd: %s\n", error.what());
  return status;
}

}  // namespace
}  // namespace rdzv

int main(int argc, char** argv) {
  // A core would hold the key, and the limit on its size does not bind a handler that is a pipe.
  prctl(PR_SET_DUMPABLE, 0);
  rdzv::tune_allocator();
  rdzv::fill_closed_standard_streams();
  try {
    rdzv::run(rdzv::parse_options(argc, argv));
    return 0;
  } catch (const rdzv::Error& error) {
    return rdzv::complain(error, rdzv::kBadUsage);
  } catch (const std::exception& error) {
    return rdzv::complain(error, rdzv::kCannotServe);
  }
}
