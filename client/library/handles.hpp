// What stands behind the opaque types of rendezvous.h.
#pragma once

#include "client/library/job_client.hpp"

struct rdzv_job : rdzv::JobClient {
  using JobClient::JobClient;
};

struct rdzv_result {
  rdzv::ResultBuffer buffer;
  rdzv::Origin origin;
};
