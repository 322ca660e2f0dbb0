#include "daemon/core/runtime/limits.hpp"

#include <fmt/core.h>

#include "common/text.hpp"

namespace rdzv {

Error over_limit(const std::string& what, const std::string& limit, const char* key,
                 const Settings& settings) {
  return {RDZV_TOO_LARGE,
          fmt::format("{} is over the limit of {} ({} in the configuration of the daemon on {})",
                      what, limit, key, settings.name)};
}

Error payload_too_large(const Settings& settings) {
  return over_limit("the payload", format_size(settings.max_payload), "max-payload", settings);
}

Error result_too_large(const Settings& settings) {
  return over_limit("the result", format_size(settings.max_result), "max-result", settings);
}

Error draining(const Settings& settings) {
  return {RDZV_DENIED,
          fmt::format("the daemon on {} is being drained, and takes no new job. Use another host, "
                      "or ask its admin to run \"rdma-rendezvous drain --undo\"",
                      settings.name)};
}

size_t name_length(std::string_view name) {
  const size_t digest = digest_of(name).size();
  return digest == kDigestLength ? name.size() - kSecretMark.size() - digest : name.size();
}

std::optional<Error> check_rank(Rank rank, size_t size, const Settings& settings) {
  if (size > settings.max_ranks) {
    return over_limit(fmt::format("a job of {} ranks", size), std::to_string(settings.max_ranks),
                      "max-ranks", settings);
  }
  if (rank < size) return std::nullopt;
  return Error(RDZV_INVALID_RANK, fmt::format("rank {} is not in a job of {} ranks", rank, size));
}

std::optional<Error> check_name(std::string_view name, const Settings& settings) {
  if (name_length(name) <= settings.max_job_name) return std::nullopt;
  const char* what = step_of(name).empty() ? "a job name" : "a job name and step";
  return over_limit(fmt::format("{} of {} bytes", what, name_length(name)),
                    std::to_string(settings.max_job_name), "max-job-name", settings);
}

}  // namespace rdzv
