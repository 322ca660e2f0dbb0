// Which ranks have arrived for one round of a job, and with what kind of call. It holds ranges, so
// its size follows the gaps and not the job. The first round and the later ones both use it.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "proto/mesh.hpp"

namespace rdzv {

// Ranks that are added and removed in any order.
class RankRanges {
 public:
  // Of ranks that are not in it.
  void add(Rank first, Rank end);
  void remove(Rank rank);
  bool has(Rank rank) const;

  uint32_t count() const { return count_; }
  // From the first rank of each to the one past its last.
  const std::map<Rank, Rank>& ranges() const { return ranges_; }
  RankSet to_set() const;

 private:
  std::map<Rank, Rank> ranges_;
  uint32_t count_ = 0;
};

class Tally {
 public:
  // How long the rest get to arrive once two ranks disagree, so that the odd one can be told.
  static constexpr Duration kVotingTime = 1s;

  explicit Tally(uint32_t size = 0) : size_(size) {}

  // The rank must be in the job, and for add() not have arrived yet.
  void add(const mesh::Arrival& arrival);
  void remove(const mesh::Arrival& arrival);

  uint32_t size() const { return size_; }
  const RankRanges& arrived() const { return arrived_; }
  bool empty() const { return arrived_.count() == 0; }
  bool complete() const { return arrived_.count() == size_; }
  // Of the payloads that every rank will get.
  uint64_t result_bytes() const { return result_bytes_; }
  bool has_every_payload() const { return payloads_ == size_; }
  uint64_t footprint() const;

  bool agrees() const { return calls_.size() <= 1; }
  // Once some have arrived and they agree.
  Operation operation() const { return calls_.begin()->first.first; }
  const std::string& step() const { return calls_.begin()->first.second; }
  // Whether more arrivals could not change who is the odd one out.
  bool decided() const { return complete() || majority() != calls_.end(); }
  // Its ranks are those outside the majority, or all that have arrived if there is none.
  Error disagreement(mesh::Round round, const std::function<std::string(Rank)>& host_of) const;

 private:
  using Calls = std::map<std::pair<Operation, std::string>, RankRanges>;

  Calls::const_iterator majority() const;
  RankRanges& ranks_of(const Calls::key_type& call);

  uint32_t size_;
  RankRanges arrived_;
  Calls calls_;
  uint32_t payloads_ = 0;
  uint64_t result_bytes_ = 0;
  uint64_t step_bytes_ = 0;
};

}  // namespace rdzv
