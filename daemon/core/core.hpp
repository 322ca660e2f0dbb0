// The daemon without its I/O. It has no socket and no clock: give it events and the time, call
// advance(), and carry out its actions. Given the same seed and events, it does the same again.
#pragma once

#include <memory>
#include <vector>

#include "daemon/core/runtime/events.hpp"
#include "daemon/core/runtime/self.hpp"

namespace rdzv {

class JournalFiles;

class Core {
 public:
  // It draws its own id, and recalls what the journal holds, if there is one.
  Core(Self self, uint64_t seed, Time now, JournalFiles* journal = nullptr);
  ~Core();

  void handle(const Event& event, Time now);
  // Runs what is due. Call it after each batch of events, whose announcements then travel together,
  // at the deadline, and in each turn of the loop while it is busy.
  void advance(Time now);
  // Whether work is left that did not fit into the last turn.
  bool busy() const;
  // Time::max() if there is nothing to wait for.
  Time deadline() const;
  // Writes the journal first.
  std::vector<Action> take_actions();

  // Takes effect for what happens from now on.
  void update(Settings settings);
  void update(Machine machine);

  // Turns clients away, but goes on forwarding what other hosts still need. Call advance() next.
  void stop(Time now);
  // After stop(): whether nothing of that is left.
  bool drained() const;

  // What is charged to users, and what history holds.
  uint64_t accounted_memory() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace rdzv
