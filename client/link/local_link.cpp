#include "client/link/local_link.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <utility>

#include "common/text.hpp"

namespace rdzv {

void LocalLink::close() {
  has_spoken_ = lost_ = write_failed_ = false;
  output_.clear();
  frames_ = {};
  replies_.clear();
}

void LocalLink::queue(const local::Request& request) {
  if (!std::exchange(has_spoken_, true)) queue(local::Hello{});
  for (Bytes& piece : local::encode(request).pieces()) output_.push_back(std::move(piece));
}

void LocalLink::take_input(std::string_view bytes) try {
  while (const std::optional<Bytes> body = frames_.read(bytes, UINT32_MAX)) {
    if (auto reply = local::decode_reply(*body)) replies_.push_back(std::move(*reply));
  }
} catch (const ParseError& cause) {
  throw malformed(cause.what());
}

std::optional<local::Reply> LocalLink::next(local::RequestId id, bool only_answers) {
  while (!replies_.empty()) {
    local::Reply reply = std::move(replies_.front());
    replies_.pop_front();
    const auto* answer = std::get_if<local::Answer>(&reply);
    const auto* failure = std::get_if<local::Failure>(&reply);
    const bool is_last_word = failure != nullptr && failure->error.code == RDZV_EVICTED;
    if (answer == nullptr && (!only_answers || is_last_word)) return reply;
    if (answer == nullptr || answer->id != id) continue;
    try {
      if (std::optional<local::Reply> inner = local::unwrap(*answer)) return inner;
    } catch (const ParseError& cause) {
      throw malformed(cause.what());
    }
  }
  return std::nullopt;
}

std::optional<local::Reply> LocalLink::next_as_sent() {
  if (replies_.empty()) return std::nullopt;
  local::Reply reply = std::move(replies_.front());
  replies_.pop_front();
  return reply;
}

Error LocalLink::unreachable(int cause) const {
  const std::string what = "cannot reach the local daemon at " + printable(path_);
  if (cause == EACCES || cause == EPERM) {
    return {RDZV_DENIED,
            fmt::format("{}: {}. Check the permissions of the socket and its directories", what,
                        errno_text(cause))};
  }
  if (cause == EAGAIN) {
    return {RDZV_NO_DAEMON,
            what + ": it accepts no more connections. Is rdma-rendezvousd stopped or overloaded?"};
  }
  // The folder that `run` and `exec --private` make.
  if (path_.ends_with("/socket") && split(path_, '/').end()[-2].starts_with("rdma-rendezvous-")) {
    return {RDZV_NO_DAEMON,
            fmt::format("{}: {}. That was a launch's private daemon, which lasts only while the "
                        "launch has ranks on that host",
                        what, errno_text(cause))};
  }
  return {RDZV_NO_DAEMON,
          fmt::format("{}: {}. Is rdma-rendezvousd running? Start it with `systemctl start "
                      "rdma-rendezvousd`. With no root, launch each rank through `rdma-rendezvous "
                      "exec --private --`, or use `rdma-rendezvous run` for a job on one host",
                      what, errno_text(cause))};
}

Error LocalLink::malformed(std::string_view cause) const {
  return {RDZV_NO_DAEMON,
          fmt::format("cannot understand the daemon at {}: {}. Is that rdma-rendezvousd's socket?",
                      printable(path_), cause)};
}

Error LocalLink::error_of(const local::Failure& failure) const {
  return failure.error.code > RDZV_PENDING ? failure.error : malformed("a failure has no cause");
}

}  // namespace rdzv
