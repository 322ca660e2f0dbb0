// Asks the local daemon a question.
#pragma once

#include "client/link/daemon_link.hpp"
#include "proto/local.hpp"

namespace rdzv {

class DaemonQuery {
 public:
  // `link` is connected, and has not spoken yet.
  DaemonQuery(DaemonLink link, const local::Request& request, Duration patience);

  // The next reply. Throws the Error of a Failure.
  template <class Reply>
  Reply next() {
    local::Reply reply = receive();
    if (auto* expected = std::get_if<Reply>(&reply)) return std::move(*expected);
    throw Error(RDZV_INTERNAL, "the daemon answered another question");
  }

  // The next reply, which is a Result.
  ResultBuffer next_result() { return link_.open_result(next<local::Result>()); }

 private:
  local::Reply receive();

  DaemonLink link_;
  Time deadline_;
};

}  // namespace rdzv
