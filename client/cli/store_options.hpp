// What the commands that use a store share.
#pragma once

#include <rdma_rendezvous/store.hpp>

#include "client/cli/job_options.hpp"
#include "client/cli/payload.hpp"

namespace rdzv::cli {

struct StoreOptions : DaemonOptions {
  rdma_rendezvous::StoreOptions store;
  PayloadOptions payload;
};

// --data and its kin, those that name a store, and then --socket and --json.
void declare_store_options(Parser& parser, StoreOptions& options);

// These throw Error.
rdma_rendezvous::Value read_value(const StoreOptions& options);
rdma_rendezvous::Store open_store(const StoreOptions& options);

// On one line.
std::string value_json(const rdma_rendezvous::Value& value);

}  // namespace rdzv::cli
