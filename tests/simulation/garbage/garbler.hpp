// Damages messages on their way to a daemon. Most still decode, and so reach the code that acts on
// them with values that no sender would give.
#pragma once

#include "tests/simulation/network.hpp"

namespace rdzv::sim {

class Garbler {
 public:
  enum class Target : uint8_t {
    kBatches,   // the bytes that hosts send each other in the steps of a round
    kMesh,      // any message between daemons
    kRequests,  // those of one user's clients
  };

  // It damages about one in `rarity` of those.
  Garbler(World& world, Target target, Uid user, uint64_t rarity)
      : world_(world), target_(target), user_(user), rarity_(rarity) {}

  // `frames` are whole.
  std::string pass(const End& from, std::string_view frames);
  uint64_t damaged() const { return damaged_; }

 private:
  Rope pass_request(const Bytes& body);
  Rope pass_between_daemons(const Bytes& body);
  bool strikes();
  // One that was seen earlier, to be sent out of its turn.
  Bytes recall(const Bytes& message);

  World& world_;
  Target target_;
  Uid user_;
  uint64_t rarity_;
  uint64_t damaged_ = 0;
  std::vector<Bytes> seen_;
};

}  // namespace rdzv::sim
