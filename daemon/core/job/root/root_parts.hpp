#pragma once

#include "daemon/core/job/root/job_records.hpp"
#include "daemon/core/net/peers.hpp"

namespace rdzv {

// What a daemon needs to be the root of jobs.
struct RootParts {
  Surroundings net;
  Ledger& ledger;
  Peers& peers;
  JobRecords& records;
};

}  // namespace rdzv
