// The ranks that take part in a check: the job's, or those of them that arrived. They keep the
// ranks that they had in the job, and the lowest is the leader.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "client/cli/job_options.hpp"
#include "proto/rank_set.hpp"

namespace rdzv::check {

// Exchanges throw rdma_rendezvous::Error.
class Team {
 public:
  explicit Team(const cli::JobOptions& options);

  // The first exchange. If it times out, the ranks that did come form a job of their own.
  std::map<Rank, std::string> meet(const std::string& text);

  std::map<Rank, std::string> tell_all(const std::string& text);
  std::map<Rank, std::string> tell_each(const std::map<Rank, std::string>& by_destination);
  void barrier() { job_.barrier(); }

  const rdma_rendezvous::Job& job() const { return job_; }
  const std::string& name() const { return name_; }
  Rank rank() const { return ranks_[job_.rank()]; }
  Rank leader() const { return ranks_[0]; }
  const std::vector<Rank>& ranks() const { return ranks_; }
  const RankSet& missing() const { return missing_; }
  // Names the hosts of the missing ranks, where the launcher tells.
  const std::string& why_missing() const { return why_missing_; }

 private:
  void regroup(const rdma_rendezvous::Error& timeout);

  const cli::JobOptions& options_;
  rdma_rendezvous::Job job_;
  std::string name_;         // of the job that was asked for
  std::vector<Rank> ranks_;  // by rank in job_
  RankSet missing_;
  std::string why_missing_;
};

}  // namespace rdzv::check
