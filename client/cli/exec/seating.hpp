// Which ranks of a launch are on which host, and the variables that tell PyTorch so.
#pragma once

#include <rdma_rendezvous/rendezvous.hpp>
#include <string>
#include <vector>

#include "client/cli/exec/task.hpp"
#include "proto/job.hpp"

namespace rdzv::cli {

// The ranks that one `run` or `exec` starts. They follow those of the share before.
struct Share {
  uint32_t ranks = 1;
  std::string options;  // those that all shares must have alike
  std::string host = local_hostname();
  // Only the first share's count.
  std::string address;  // at which other hosts reach it; empty if it is on the root
  uint16_t port = 0;    // for PyTorch's store
  uint64_t nonce = 0;

  static void fields(auto& self, auto& visit) {
    visit(self.ranks, self.options, self.host, self.address, self.port, self.nonce);
  }
};

class Seating {
 public:
  // Of a launch with one share. These throw Error.
  Seating(Share own, bool for_torch);
  // Waits for the other shares, which are the ranks of `job`.
  Seating(Share own, bool for_torch, rdma_rendezvous::Job& job, Waiter& waiter);

  const std::vector<Share>& shares() const { return shares_; }
  size_t own() const { return own_; }
  // The first rank of a share, or past the last share the size.
  Rank first(size_t share) const;
  uint32_t size() const { return first(shares_.size()); }
  // These take the number of a rank within the own share.
  Rank rank(uint32_t index) const { return first(own_) + index; }
  uint32_t local_rank(uint32_t index) const { return neighbours_before(own_) + index; }
  uint32_t local_size() const { return neighbours_before(shares_.size()); }

  // The variables of init_method="env://", and those that frameworks read beside them.
  void tell_torch(Child& child, uint32_t index) const;

 private:
  void lead(Share& own, bool for_torch);
  uint32_t neighbours_before(size_t end) const;

  std::vector<Share> shares_;
  size_t own_ = 0;
  std::string master_ = "localhost";
  Fd port_;
};

}  // namespace rdzv::cli
