// One rank's RDMA traffic for a set of trials. The steps are called in order, with all ranks
// meeting in between. None outlasts its `patience` by much.
#pragma once

#include <memory>

#include "client/cli/check/connections.hpp"

namespace rdzv::check {

class Traffic {
 public:
  Traffic(Adapters& adapters, const std::vector<Task>& tasks, const Connections::Needs& needs)
      : connections_(adapters, tasks, needs) {}
  virtual ~Traffic() = default;

  Connections& connections() { return connections_; }

  // Straight after connecting, before the ranks meet.
  virtual void prepare() {}
  virtual void first_half(Duration patience) = 0;
  virtual void second_half(Duration patience) = 0;

 protected:
  Connections connections_;
};

// Writes to, reads from and sends to all peers at once, then verifies every byte and times reads.
std::unique_ptr<Traffic> make_probe(Adapters& adapters, const std::vector<Task>& tasks, Rank rank);

// Writes as fast as it can, first from the end that leads and then from the other.
std::unique_ptr<Traffic> make_stream(Adapters& adapters, const std::vector<Task>& tasks);

}  // namespace rdzv::check
