// Which of history's records `peers` shows for a name: the latest that has endpoints, or else the
// latest exchange, and with it the others of the same job. Root gets its own job before another's.
#pragma once

#include "daemon/core/fleet/listing.hpp"
#include "daemon/core/report/history.hpp"

namespace rdzv {

class PeerSearch {
 public:
  using Entry = History::Entry;
  // Any but the first may be null, and that too if nothing was found.
  struct Records {
    const Entry* newest = nullptr;
    const Entry* table = nullptr;
    const Entry* pairs = nullptr;
    const Entry* connections = nullptr;
  };

  // It must not outlive the turn. `live` are needed only for queue pairs.
  PeerSearch(const History& history, std::vector<LiveJob> live, const local::FindPeers& query,
             Uid asker);

  Records find() const;
  // A log knows less of its job than the daemon does while that lives.
  const JobStatus& job_in(const Entry& entry) const;

 private:
  const Entry* best(const auto& score) const;
  const Entry* lead() const;

  const local::FindPeers& query_;
  const Uid asker_;
  const std::vector<const Entry*> entries_;
  std::map<std::pair<Uid, mesh::JobId>, JobStatus> live_;
};

}  // namespace rdzv
