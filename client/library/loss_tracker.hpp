// Learns which members a job has lost, over a link of its own, and follows the daemon through
// restarts. Like a Participant it has no socket or clock.
//
// A wait is start(), then advance() whenever the link is ready or the time that it gave has come.
// If that throws, give_up().
#pragma once

#include "client/library/place.hpp"
#include "client/link/local_link.hpp"

namespace rdzv {

class LossTracker {
 public:
  LossTracker(LocalLink& link, std::shared_ptr<const Place> place)
      : link_(link), place_(std::move(place)) {}

  // From the next wait on, the rank counts as waiting between waits too.
  void watch_always() { always_ = must_ask_ = true; }
  bool watches_always() const { return always_; }

  // The wait is over once any member is lost, or at `until`.
  void start(Time until, Duration patience);
  // When to call again, or nothing if the wait is over. Throws Error, as when the daemon has been
  // out of reach for `patience`.
  std::optional<Time> advance(Time now);
  // Disconnects, so that the daemon no longer counts the rank as waiting.
  void give_up();

  const Losses& losses() const { return losses_; }
  // When a closed link is next tried.
  Time redial() const { return redial_; }

 private:
  void read();
  bool connect(Time now);
  void ask(Time now);

  LocalLink& link_;
  std::shared_ptr<const Place> place_;
  Losses losses_;
  Time until_;
  Duration patience_{};
  bool always_ = false;
  bool must_ask_ = false;
  std::optional<Time> asked_at_;  // until the daemon answers
  std::optional<Time> unreachable_since_;
  Time redial_;
};

}  // namespace rdzv
