// Ends jobs on request. The daemon that is asked tells each job's root, which tells the job's other
// hosts. Each host then evicts its ranks, a few in each turn: it writes the error to their sockets
// and closes them. So the job holds nothing here any more, even if its processes hang, and a rank
// that is busy elsewhere reads the error at its next call.
#pragma once

#include "daemon/core/fleet/listing.hpp"
#include "daemon/core/store/service.hpp"

namespace rdzv {

// The process that has made a request, here or through another host.
struct Asker {
  Uid uid = 0;
  uint32_t pid = 0;
  std::string host;
};

class Cancellations {
 public:
  struct Parts {
    Surroundings net;
    Ledger& ledger;
    Peers& peers;
    History& history;
    Bans& bans;
    const Listing& listing;
    Connections& connections;
    HostJobTable& hosted;
    StoreService& stores;
  };

  explicit Cancellations(Parts parts) : parts_(parts) {}

  local::Reply cancel(const Asker& asker, const local::Cancel& request);
  void handle(mesh::DaemonId from, const mesh::Evict& message);
  // One rank, which its root has evicted.
  void expel(MemberId member, const Error& why);

 private:
  struct Eviction {
    Eviction(Cancellations& all, uint64_t serial, const LiveJob& job, Error why);
    JobStatus status;
    mesh::JobId id;
    std::string joined_as;
    Error error;
    std::vector<std::pair<Handle, MemberId>> ranks;  // that are still here
    Charge charge;
    Task task;
  };

  local::Reply evict_ranks(const Asker& asker, const local::Cancel& request, const std::string& by);
  // Why the job's other hosts may not hear of it. Empty if they will.
  std::string tell_root(const LiveJob& job, const Error& why);
  void evict(const LiveJob& job, const Error& why);
  void continue_eviction(uint64_t serial);

  const Parts parts_;
  std::map<uint64_t, Eviction> evictions_;
};

}  // namespace rdzv
