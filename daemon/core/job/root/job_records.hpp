// What a root knows of the jobs that it has started, so that it can tell a rank which comes late,
// or comes back, what became of its job. History keeps the record of a job that has ended.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>

#include "daemon/core/job/common/rules.hpp"
#include "daemon/core/job/root/lineup.hpp"
#include "daemon/core/report/history.hpp"

namespace rdzv {

struct JobRecord {
  // The error for a claim that is part of this job already, if it is.
  std::optional<Error> check_return(const mesh::Claim& claim) const;
  // Tells the processes that wait as these ranks that the job started without them.
  std::string explain_to_latecomers(const RankSet& ranks, Time now) const;

  std::shared_ptr<const Lineup> lineup;
  Time started;
  std::optional<Time> ended;
  std::optional<Error> failure;
  std::set<mesh::HostIndex> lost;
};

class JobRecords {
 public:
  // Lists a job for as long as it lives, and then hands its record to history.
  class Entry {
   public:
    Entry(JobRecords& records, std::shared_ptr<const Lineup> lineup, Time now);
    Entry(const Entry&) = delete;
    ~Entry();

    JobRecord& record() const { return *at_->second; }

   private:
    JobRecords& records_;
    std::multimap<mesh::JobName, std::shared_ptr<JobRecord>>::iterator at_;
  };

  explicit JobRecords(History& history) : history_(history) {}

  // That of the job of this name which started last, or null.
  std::shared_ptr<const JobRecord> latest(const mesh::JobName& name) const;

 private:
  History& history_;
  std::multimap<mesh::JobName, std::shared_ptr<JobRecord>> live_;
};

}  // namespace rdzv
