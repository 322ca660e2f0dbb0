// A daemon that the tool starts for itself, as `run` and `exec --private` do.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "common/duration.hpp"
#include "common/fd.hpp"

namespace rdzv::cli {

constexpr Duration kDaemonStart = 30s;

// A directory that only this user can enter, for such a daemon's socket. It is under TMPDIR, or
// under /tmp if that is unusable or too long.
class SocketDirectory {
 public:
  // Its name is `prefix` and six random characters. Throws Error.
  explicit SocketDirectory(const std::string& prefix);
  SocketDirectory(const SocketDirectory&) = delete;
  SocketDirectory& operator=(const SocketDirectory&) = delete;
  ~SocketDirectory();

  const std::string& path() const { return path_; }
  std::string socket() const { return path_ + "/socket"; }

 private:
  bool make(const std::string& stem);

  std::string path_;
};

// The path of this tool, or if /proc does not tell, its name.
std::string own_program();

struct OwnDaemon {
  pid_t process = 0;  // 0 once it has been reaped
  Fd lifeline;        // closing it stops the daemon
};

// Starts one that reads no configuration, as a child that dies with this process. A launcher may
// signal all of a job's processes, so it heeds no signal that a rank could survive. Throws Error.
OwnDaemon spawn_daemon(const std::string& socket, const std::vector<std::string>& options = {});

// Before planning a launch with daemons of its own: unsets the socket and the root that the launch
// around it gave.
void forget_the_outer_daemon();

}  // namespace rdzv::cli
