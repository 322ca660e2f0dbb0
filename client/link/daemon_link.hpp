// A LocalLink over the daemon's Unix socket. Flush it when fd() is writable, and read it when that
// is readable. Only connect() blocks.
#pragma once

#include <poll.h>
#include <sys/socket.h>

#include <memory>

#include "client/link/local_link.hpp"
#include "common/duration.hpp"
#include "common/fd.hpp"

namespace rdzv {

class DaemonLink : public LocalLink {
 public:
  // Throws Error if no socket can have that path.
  explicit DaemonLink(std::string socket);

  // Retries for 2 s, since the daemon may be starting. Throws Error.
  void connect();
  int try_connect() override;
  bool is_open() const override { return static_cast<bool>(socket_); }
  // Ends the connection for every process that holds a copy of it. Destroying the link does not.
  void close() override;

  int fd() const { return socket_.get(); }
  // What to poll fd() for.
  short events() const;

  void flush() override;
  void postpone_output() override;
  bool read() override;
  ResultBuffer open_result(const local::Result& result) override;

 private:
  int open_socket();
  void consume_output(size_t count);
  void keep_descriptors(msghdr& message);

  Fd socket_;
  std::unique_ptr<char[]> input_;
  Fd memfd_;  // of the one Result that can be on its way
};

// poll() for a time rather than a duration. A signal ends it early. Throws Error.
void poll_until(pollfd* watched, size_t count, Time until);

}  // namespace rdzv
