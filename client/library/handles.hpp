// What stands behind the opaque types of rendezvous.h.
#pragma once

#include "client/library/job_client.hpp"

struct rdzv_job : rdzv::JobClient {
  using JobClient::JobClient;

  std::shared_ptr<struct rdzv_store> store;  // keeps the job's store alive
  bool shares_store = false;                 // every rank has opened it
};

struct rdzv_result {
  rdzv::ResultBuffer buffer;
  rdzv::Origin origin;
};
