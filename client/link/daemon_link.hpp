// A client's connection to its daemon. Only connect() blocks.
//
// Queue requests, then flush() when fd() is writable, and read() and drain next() when it is
// readable. The end of the connection always shows as lost(), after the replies that came before
// it: a daemon that refuses a client writes why and closes, so a failed write is not the last word.
// A closed link can connect again.
#pragma once

#include <poll.h>
#include <sys/socket.h>

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "client/link/result_buffer.hpp"
#include "common/duration.hpp"
#include "common/fd.hpp"
#include "proto/local.hpp"

namespace rdzv {

class DaemonLink {
 public:
  // Throws Error if no socket can have that path.
  explicit DaemonLink(std::string path);

  // Retries for 2 s, since the daemon may be starting. Throws Error.
  void connect();
  // One attempt. Returns 0 or an errno value. Throws Error if no socket can be made.
  int try_connect();
  // What to report when attempts ended with that errno value.
  Error unreachable(int cause) const;
  // Ends the connection for every process that holds a copy of it. Destroying the link does not.
  void close();

  const std::string& path() const { return path_; }
  bool is_open() const { return static_cast<bool>(socket_); }
  int fd() const { return socket_.get(); }
  // What to poll fd() for.
  short events() const;

  // Puts a Hello before a connection's first request.
  void queue(const local::Request& request);
  bool has_spoken() const { return has_spoken_; }
  void flush();
  bool has_output() const { return !output_.empty(); }
  // Whether the daemon had gone when something was written.
  bool write_failed() const { return write_failed_; }

  // Reads once, and returns whether that brought any bytes. Throws Error.
  bool read();
  // A reply to the Tagged request `id` comes unwrapped, and other Answers are dropped. Throws
  // Error.
  std::optional<local::Reply> next(local::RequestId id = 0, bool only_answers = false);
  // For a client with several requests under way: the next reply, still in its Answer.
  std::optional<local::Reply> next_as_sent();
  bool lost() const { return lost_; }
  // The table of the Result that next() just gave. Throws Error.
  ResultBuffer open_result(const local::Result& result);

  // A Failure's error, which never has a code that means success.
  Error error_of(const local::Failure& failure) const;
  // What to report when the other end breaks the protocol.
  Error malformed(std::string_view cause) const;

 private:
  void consume_output(size_t count);
  void keep_descriptors(msghdr& message);

  std::string path_;
  Fd socket_;
  bool has_spoken_ = false;
  bool lost_ = false;
  bool write_failed_ = false;
  std::deque<Bytes> output_;
  std::unique_ptr<char[]> input_;
  FrameReader frames_;
  std::deque<local::Reply> replies_;
  Fd memfd_;  // of the one Result that can be on its way
};

// poll() for a time rather than a duration. A signal ends it early. Throws Error.
void poll_until(pollfd* watched, size_t count, Time until);

}  // namespace rdzv
