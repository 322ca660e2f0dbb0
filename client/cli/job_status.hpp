// How `status` and `peers` show a job.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "proto/status.hpp"

namespace rdzv::cli {

const char* state_name(JobState state);
const char* protocol_name(const JobStatus& job);
// "42s", "7m", "3h" or "12d".
std::string format_age(uint64_t age_ms);

// For a table: "train", "train (step qp)" or "train (protected)".
std::string label_of(const JobStatus& job);
// A dash on the host of a newcomer, which does not know it.
std::string size_of(const JobStatus& job);
// Why it waits or failed, and who waits to join it.
std::string detail_of(const JobStatus& job);
// The line in place of a table of none. `name` is the one that was asked for, if any.
std::string no_jobs(const std::string& name);
std::string or_dash(const std::string& text);

// For json::object.
std::vector<std::pair<std::string_view, std::string>> json_members(const JobStatus& job);

}  // namespace rdzv::cli
