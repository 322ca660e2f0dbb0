// Answers `peers` from history, for a process here or on another host. A question finds the records
// of a job or a store, and later ones read them a page at a time. No memory key in JSON leaves the
// host.
#pragma once

#include "daemon/core/fleet/listing.hpp"
#include "daemon/core/local/outcomes.hpp"
#include "daemon/core/report/history.hpp"
#include "daemon/core/store/service.hpp"

namespace rdzv {

class PeerQueries {
 public:
  struct Sources {
    const Scheduler& scheduler;
    const Self& self;
    History& history;
    Outcomes& outcomes;
    const Listing& listing;
    const StoreService& stores;
  };

  explicit PeerQueries(Sources sources);

  void answer(const local::GetPeers& query, const SharedRequest& request);
  void answer(const local::ReadPeers& query, const SharedRequest& request);
  void answer(local::ShowQueuePairs& shown, const SharedRequest& request);

  local::Reply reply_to(const local::FindPeers& query, Uid asker) const;
  local::Reply reply_to(const local::ReadPeers& query, Uid asker) const;

 private:
  using Entry = History::Entry;

  const Entry* record_for(const local::ReadPeers& query, Uid asker) const;
  JobStatus shown(JobStatus job, const Entry& entry) const;
  Error nothing_found(const local::FindPeers& query, Uid asker) const;

  const Sources from_;
};

}  // namespace rdzv
