// The connections by name of a store, at its root. A Connect waits in its name's queue, whether or
// not anybody listens yet, until an Accept takes it. The two are then a pair until either ends, and
// the other is told.
#pragma once

#include <list>

#include "daemon/core/store/replies.hpp"

namespace rdzv::store {

class Pairings {
 public:
  Pairings(const Parts& parts, Uid uid, Replies& replies)
      : parts_(parts), uid_(uid), replies_(replies) {}

  void listen(const std::string& name, OwnerId owner, uint32_t backlog);
  // Does nothing unless that owner listens under the name.
  void stop_listening(const std::string& name, OwnerId owner);
  void accept(Caller caller, const Accept& request);
  void connect(Caller caller, const Connect& request);
  void respond(Caller caller, const Respond& request);
  // `what` completes a sentence that starts with the one who goes.
  void end(Caller caller, const std::string& what);

  size_t connections() const { return connects_; }

 private:
  struct Queue {
    Queue(Ledger& ledger, Uid uid, size_t bytes) : charge(ledger, uid, bytes) {}
    OwnerId listener = 0;
    uint32_t backlog = 0;
    std::list<Caller> connects;
    std::list<Caller> accepts;
    size_t offered = 0;  // and not yet replied to
    Charge charge;
  };
  enum class Stage : uint8_t { kQueued, kOffered, kReplied, kConfirmed };
  struct Side {
    std::string name;
    bool connects = false;
    std::list<Caller>::iterator place;  // while it is queued
    Charge charge;
    Value value;  // of a Connect, likewise
    Stage stage = Stage::kQueued;
    Caller other;
  };

  Queue& queue_of(const std::string& name);
  Side& enqueue(Caller caller, const std::string& name, bool connects);
  void tell_queued(const Queue& queue, Caller caller);
  // Pairs those that can be, and drops the queue if nothing is left of it.
  void settle(const std::string& name);

  const Parts parts_;
  const Uid uid_;
  Replies& replies_;
  std::map<std::string, Queue> queues_;
  std::map<Caller, Side> sides_;
  size_t connects_ = 0;
};

}  // namespace rdzv::store
