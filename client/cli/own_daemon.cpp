#include "client/cli/own_daemon.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "client/cli/children.hpp"
#include "client/launch/own_variables.hpp"
#include "common/text.hpp"
#include "proto/error.hpp"

namespace rdzv::cli {
namespace {

namespace fs = std::filesystem;

std::string find_daemon() {
  const char* const name = "rdma-rendezvousd";
  const fs::path folder = fs::path(own_program()).parent_path();
  if (folder.empty()) return name;
  for (const fs::path& place : {folder / name, folder.parent_path() / "sbin" / name}) {
    if (access(place.c_str(), X_OK) == 0) return place;
  }
  return name;
}

}  // namespace

std::string own_program() {
  std::error_code failed;
  const fs::path path = fs::read_symlink("/proc/self/exe", failed);
  return failed ? "rdma-rendezvous" : path.string();
}

SocketDirectory::SocketDirectory(const std::string& prefix) {
  const char* preferred = std::getenv("TMPDIR");
  if (preferred != nullptr && preferred[0] == '/' && make(preferred + ("/" + prefix))) return;
  if (make("/tmp/" + prefix)) return;
  throw Error(RDZV_IO, fmt::format("cannot make a directory in /tmp: {}. Set TMPDIR to a short, "
                                   "absolute, writable path",
                                   errno_text(errno)));
}

SocketDirectory::~SocketDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

bool SocketDirectory::make(const std::string& stem) {
  path_ = stem + "XXXXXX";
  return socket().size() < sizeof(sockaddr_un::sun_path) && mkdtemp(path_.data()) != nullptr;
}

void forget_the_outer_daemon() {
  if (!is_own_variable(::getenv, "RDMA_RENDEZVOUS_SOCKET")) return;
  for (const char* name : {"RDMA_RENDEZVOUS_SOCKET", "RDMA_RENDEZVOUS_ROOT"}) {
    if (is_own_variable(::getenv, name)) unsetenv(name);
  }
}

OwnDaemon spawn_daemon(const std::string& socket, const std::vector<std::string>& options) {
  Child daemon{.command = {find_daemon(), "--private", "--config", "/dev/null", "--socket", socket,
                           "--log-level", "warning"},
               .unset = {"NOTIFY_SOCKET", "LISTEN_FDS", "LISTEN_PID", "LISTEN_FDNAMES",
                         "WATCHDOG_USEC", "WATCHDOG_PID"}};
  daemon.command.insert(daemon.command.end(), options.begin(), options.end());
  sigfillset(&daemon.blocked);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw Error(RDZV_IO, "cannot make a pipe: " + errno_text(errno));
  }
  const Fd input(ends[0]);
  Fd lifeline(ends[1]);
  daemon.input = input.get();
  try {
    return {spawn(daemon), std::move(lifeline)};
  } catch (const CannotExecute& cause) {
    throw Error(RDZV_NO_DAEMON,
                fmt::format("cannot run {}: {}. Put it beside rdma-rendezvous or in PATH",
                            printable(daemon.command[0]), cause.what()));
  }
}

}  // namespace rdzv::cli
