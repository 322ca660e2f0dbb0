// The errors for what is over one of the limits in the configuration.
#pragma once

#include <optional>

#include "proto/settings.hpp"

namespace rdzv {

Error over_limit(const std::string& what, const std::string& limit, const char* key,
                 const Settings& settings);
Error payload_too_large(const Settings& settings);
Error result_too_large(const Settings& settings);

// What a new job is told while the daemon drains.
Error draining(const Settings& settings);

// Of a job's or a store's name, as max-job-name counts it: without the digest of a secret.
size_t name_length(std::string_view name);

// These give the error to refuse with, if there is one.
std::optional<Error> check_rank(Rank rank, size_t size, const Settings& settings);
// Of a job, with its step, or of a step alone.
std::optional<Error> check_name(std::string_view name, const Settings& settings);

}  // namespace rdzv
