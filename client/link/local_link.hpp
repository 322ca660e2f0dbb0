// A client's connection to its daemon, but for the socket. Nothing here blocks.
//
// Queue requests and flush() them, then read() and drain next(). The end of the connection always
// shows as lost(), after the replies that came before it: a daemon that refuses a client writes why
// and closes, so a failed write is not the last word. A closed link can connect again.
#pragma once

#include <deque>
#include <optional>
#include <string>

#include "client/link/result_buffer.hpp"
#include "proto/local.hpp"

namespace rdzv {

class LocalLink {
 public:
  virtual ~LocalLink() = default;

  // One attempt. Returns 0 or an errno value. Throws Error if no socket can be made.
  virtual int try_connect() = 0;
  virtual bool is_open() const = 0;
  virtual void close();
  const std::string& path() const { return path_; }

  // Puts a Hello before a connection's first request.
  void queue(const local::Request& request);
  bool has_spoken() const { return has_spoken_; }
  virtual void flush() = 0;
  // For a link that is not open: what is queued is sent once this process next reaches the daemon.
  virtual void postpone_output() = 0;
  bool has_output() const { return !output_.empty(); }
  // Whether the daemon had gone when something was written.
  bool write_failed() const { return write_failed_; }

  // Reads once, and returns whether that brought any bytes. Throws Error.
  virtual bool read() = 0;
  // A reply to the Tagged request `id` comes unwrapped, and other Answers are dropped. Throws
  // Error.
  std::optional<local::Reply> next(local::RequestId id = 0, bool only_answers = false);
  // For a client with several requests under way: the next reply, still in its Answer.
  std::optional<local::Reply> next_as_sent();
  bool lost() const { return lost_; }
  // The table of the Result that next() just gave. Throws Error.
  virtual ResultBuffer open_result(const local::Result& result) = 0;

  // What to report when attempts to connect ended with that errno value.
  Error unreachable(int cause) const;
  // A Failure's error, which never has a code that means success.
  Error error_of(const local::Failure& failure) const;
  // What to report when the other end breaks the protocol.
  Error malformed(std::string_view cause) const;

 protected:
  explicit LocalLink(std::string path) : path_(std::move(path)) {}
  LocalLink(LocalLink&&) noexcept = default;

  // Throws Error.
  void take_input(std::string_view bytes);

  std::deque<Bytes> output_;
  std::deque<local::Reply> replies_;
  bool lost_ = false;
  bool write_failed_ = false;

 private:
  std::string path_;
  bool has_spoken_ = false;
  FrameReader frames_;
};

}  // namespace rdzv
