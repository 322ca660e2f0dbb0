// Turns options, RDMA_RENDEZVOUS_* variables and a launcher's variables, in that order of
// precedence, into one complete description of this process's job.
#pragma once

#include <variant>

#include "client/launch/identity.hpp"
#include "client/launch/wording.hpp"
#include "proto/job.hpp"

namespace rdzv {

struct JobPlan {
  std::variant<MeshRank, PairwiseRank> member;
  std::string socket;
  Duration timeout = kDefaultTimeout;
  Placement network_placement;  // of a pairwise job
  std::string device;           // this rank's "ibdev" in the network file
  std::string step;             // the label of the job's first call, if it has one
  std::string digest;           // of the job's secret, if it has one
  std::optional<uint32_t> local_rank;
  std::optional<uint32_t> local_size;
  std::string launcher;  // empty if none gave the rank
  std::vector<std::string> warnings;
  std::string advice;  // why ranks may be waiting for another root, for a first call's timeout
  // The part of the evidence that every rank has, if the name alone may be another launch's too.
  std::string scope;
  Starts starts;

  Rank rank() const {
    return std::visit([](const auto& either) { return either.rank; }, member);
  }
  uint32_t size() const {
    const auto* mesh = std::get_if<MeshRank>(&member);
    return mesh != nullptr ? mesh->size : std::get<PairwiseRank>(member).hosts.size();
  }
};

// Throws Error.
JobPlan plan_job(const rdzv_options& options, const Environment& environment,
                 const ProcessTable& processes = read_process);

// Nothing if the launch is not torchrun's.
std::optional<LaunchAge> age_now(const Starts& starts);

// Where a job of this process's launch would meet. Only `root` and `fallback` are set.
MeshRank root_of_launch(const Environment& environment);

// What the user has said of the job, without what `run` has.
Told told_by(const rdzv_options& options, const Environment& environment);

// By this the command-line tool gives the library a CommandCount, as its three numbers.
constexpr const char* kCommandVariable = "RDMA_RENDEZVOUS_COMMAND";

// `what` is such as "cannot keep a job's secret".
Error pairwise_refusal(const std::string& what, const Wording& words);

// The name of a mesh job that only its network file names.
std::string network_job_name(const std::vector<HostPort>& hosts);

// `given` if it is not null or empty, else the variable, else the default.
std::string choose_socket(const char* given, const Environment& environment);

}  // namespace rdzv
