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
#include "common/duration.hpp"
#include "proto/error.hpp"

namespace rdzv::verbs {

// How long a rank may work between two exchanges, since the others wait for the job's timeout.
inline Duration patience_in(const rdzv_job* job) { return from_ms(rdzv_job_timeout_ms(job)) / 2; }

class Collective {
 public:
  struct Topic {
    const char* marker;  // a key of the first message, whose value is the protocol's version
    const char* task;    // for messages: what "cannot" be done
  };
  using Visit = std::function<void(Rank, const json::Value&)>;

  Collective(rdzv_job* job, Topic topic);

  Rank rank() const { return rank_; }
  uint32_t size() const { return size_; }

  // Runs a local step unless one has failed, and keeps its failure for the others to hear.
  void attempt(const std::function<void()>& step);

  // An object with the topic's marker, which the first message must be.
  std::string marked(fields::Members members) const;
  // Tells all ranks that JSON, or this rank's failure. Throws Error if any rank failed.
  void tell_all(const std::string& text, const Visit& visit = {});
  // Gives this reason in place of a message, and ignores what the others say.
  void withdraw(const std::string& reason);
  std::map<Rank, std::string> tell_each(const std::map<Rank, std::string>& by_destination);

  // For a fault that every rank has found in the same messages.
  [[noreturn]] void refuse(Error error) const;

 private:
  json::Value parse(const std::string& text, Rank source) const;
  template <class Exchange>
  auto guarded(Exchange exchange);

  rdzv_job* job_;
  Rank rank_;
  uint32_t size_;
  Topic topic_;
  bool met_ = false;
  std::optional<Error> failure_;
};

}  // namespace rdzv::verbs
