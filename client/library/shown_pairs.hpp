// Tells the local daemon of a rank's queue pairs, for `rdma-rendezvous peers`. It uses a connection
// of its own, so that nothing which goes wrong here touches the job.
#pragma once

#include "client/library/participant.hpp"

namespace rdzv {

// A per-peer exchange of endpoints, from its start to its result.
class ExchangedPairs {
 public:
  // Nothing for any other call.
  static std::optional<ExchangedPairs> of(const Participant& rank, const local::Call& call);

  // It ignores failures, since the exchange itself is done.
  void show(const Participant& rank, const ResultTable& received) const;

 private:
  std::string step_;
  std::vector<Part> sent_;
};

}  // namespace rdzv
