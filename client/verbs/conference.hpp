// The exchanges of a call that all ranks make together, and that fails for all or for none.
//
// A rank that fails carries on to the next exchange that goes to all, and gives its reason there.
// Had it simply left, the others would learn no cause, and before the first exchange not even that
// it had come. All ranks see the same messages, so they stop at the same point.
#pragma once

#include <rdma_rendezvous/rendezvous.h>

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "client/verbs/fields.hpp"
#include "proto/error.hpp"

namespace rdzv::verbs {

class Conference {
 public:
  struct Topic {
    const char* marker;  // a key of every message to all, whose value is the protocol's version
    const char* task;    // for messages: what "cannot" be done
  };

  Conference(rdzv_job* job, Topic topic) : job_(job), topic_(topic) {}

  // Runs a local step unless one has failed, and keeps its failure for the others to hear.
  void attempt(const std::function<void()>& step);

  // Tells all ranks `members`, or this rank's failure. Throws Error if any rank failed.
  void confer(fields::Members members,
              const std::function<void(Rank, const json::Value&)>& visit = {});
  // Gives this reason in place of a message, and ignores what the others say.
  void withdraw(const std::string& reason);

  std::map<Rank, std::string> tell_each(const std::map<Rank, std::string>& by_destination);

 private:
  std::string message(fields::Members members) const;
  std::string failure_message(const std::string& reason) const;
  json::Value parse(const std::string& text, Rank source) const;
  template <class Exchange>
  auto guarded(Exchange exchange);

  rdzv_job* job_;
  Topic topic_;
  std::optional<Error> failure_;
};

}  // namespace rdzv::verbs
