// Phrases that many messages share.
#pragma once

#include <string>
#include <vector>

#include "proto/mesh.hpp"

namespace rdzv {

// `job "train"`, or `job "train" at step "qp"`. A name may have a step in it: see name_with_step().
std::string job_title(std::string_view job, std::string_view step);
inline std::string job_title(std::string_view name) {
  return job_title(job_of(name), step_of(name));
}

// "1 rank" or "2 ranks"
std::string counted(uint64_t count, std::string_view noun);
// "a, b, c and 2 more"
std::string some_of(const std::vector<std::string>& names, size_t most);
// "ranks 2-3 (node1)", or with no hosts "ranks 2-3".
std::string ranks_on(const RankSet& ranks, const std::vector<std::string>& hosts);

// For the log.
std::string loss_report(const mesh::JobName& name, const Losses& losses);
// For a process that knows a job's id, but not its secret.
Error wrong_secret();
// "died", "cancelled" and so on.
const char* departure_text(mesh::Departure departure);

}  // namespace rdzv
