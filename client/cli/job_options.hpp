// The options that several commands share.
#pragma once

#include <rdma_rendezvous/rendezvous.hpp>
#include <string>

#include "client/cli/command.hpp"

namespace rdzv::cli {

struct DaemonOptions {
  std::string socket;  // empty: the variable's, or the default
  bool json = false;
};

struct JobOptions : DaemonOptions {
  rdma_rendezvous::Options job;
};

// --socket and --json. They come last in the help, so declare a command's own options first.
void declare_daemon_options(Parser& parser, DaemonOptions& options);

// The options that describe a mesh job.
void declare_mesh_options(Parser& parser, rdma_rendezvous::Options& job);
// Those, and then --retry-delay, --socket and --json.
void declare_job_options(Parser& parser, JobOptions& options);

// For options that do not go together. Throws Error.
void refuse_if(bool wrong, const char* why);

// Warnings go to standard error, and so does progress if that is a terminal (see output.hpp).
rdma_rendezvous::Options library_options(const JobOptions& options);

// Joins the job that those options and the environment describe.
rdma_rendezvous::Job join_job(const JobOptions& options);

}  // namespace rdzv::cli
