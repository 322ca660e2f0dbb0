// A rank's place in a job that has started: the roster, and what follows from it. The roster is
// read only when something is asked, so a program that just exchanges pays little for it. Any
// thread may ask.
#pragma once

#include <list>
#include <mutex>

#include "proto/result_table.hpp"
#include "proto/roster.hpp"

namespace rdzv {

class Place {
 public:
  Place(Bytes roster, Rank rank, std::string root)
      : encoded_(std::move(roster)), rank_(rank), roots_{std::move(root)} {}

  Rank rank() const { return rank_; }
  // Such as "node1:7477". It changes when another host stands in, but the text stays valid.
  const std::string& root() const;
  void set_root(const std::string& root) const;

  // These throw ParseError if the roster is malformed.
  const Roster& roster() const { return read().roster; }
  const Roster::Host& host_of(Rank rank) const { return roster().hosts[read().placement[rank]]; }
  uint32_t local_rank() const { return host_of(rank_).ranks.count_below(rank_); }
  // That rank's number in the job that this one came from, if it had one.
  std::optional<Rank> previous_rank(Rank rank) const;

  // In the successor that has this roster. Throws Error if this rank is not in it.
  std::shared_ptr<const Place> in_successor(const Bytes& roster) const;
  // In the subgroup of its color, given every rank's split_payload() in that round, which was the
  // job's `nth` split. Null if it has no color. Throws Error.
  std::shared_ptr<const Place> in_subgroup(const ResultTable& payloads, mesh::Round round,
                                           uint32_t nth) const;

 private:
  struct Read {
    Roster roster;
    std::vector<mesh::HostIndex> placement;
    std::vector<Rank> survivors;
  };

  const Read& read() const;

  const Bytes encoded_;
  const Rank rank_;
  std::vector<Rank> split_from_;  // by rank
  mutable std::mutex reading_;
  mutable std::optional<Read> read_;
  mutable std::list<std::string> roots_;  // the present one first
};

// A negative color is none.
std::string split_payload(int64_t color, int64_t key);

}  // namespace rdzv
