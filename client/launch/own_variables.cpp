#include "client/launch/own_variables.hpp"

#include <algorithm>
#include <array>
#include <iterator>

#include "client/launch/digest.hpp"

namespace rdzv {
namespace {

constexpr std::array kSubmissions{"SLURM_JOB_ID", "PBS_JOBID",         "LSB_JOBID",
                                  "FLUX_JOB_ID",  "SGE_JOB_SPOOL_DIR", "OAR_JOB_ID",
                                  "COBALT_JOBID", "PJM_JOBID",         "_CONDOR_SCRATCH_DIR"};
constexpr std::array kNumbers{"RDMA_RENDEZVOUS_RANK", "RDMA_RENDEZVOUS_SIZE"};
constexpr std::array kOthers{"RDMA_RENDEZVOUS_SOCKET", "RDMA_RENDEZVOUS_ROOT",
                             "RDMA_RENDEZVOUS_JOB",    "RDMA_RENDEZVOUS_STEP",
                             "RDMA_RENDEZVOUS_HOSTS",  "RDMA_RENDEZVOUS_HOSTFILE",
                             "RDMA_RENDEZVOUS_NETWORK"};

std::string word_for(const Given& given) { return given.source + "=" + digest(given.value); }

}  // namespace

bool is_own_variable(const Environment& environment, const char* name) {
  const std::string mark = variable(environment, kOwnVariable).value;
  return mark.find(word_for(variable(environment, name))) != std::string::npos;
}

std::string mark_own_variables(const Environment& child, const std::vector<std::string>& names) {
  std::string mark;
  const auto note = [&](const char* name, bool wanted) {
    const Given given = variable(child, name);
    if (given && wanted) mark += (mark.empty() ? "" : " ") + word_for(given);
  };
  const auto is_ours = [&](const char* name) {
    return std::ranges::count(names, name) > 0 || is_own_variable(child, name);
  };
  for (const char* name : kNumbers) note(name, is_ours(name));
  for (const char* name : kOthers) note(name, is_ours(name));
  if (mark.empty()) return mark;
  for (const char* name : kSubmissions) note(name, true);
  return mark;
}

std::vector<const char*> stale_variables(const Environment& environment) {
  const auto is_own = [&](const char* name) { return is_own_variable(environment, name); };
  const auto is_new = [&](const char* name) {
    return variable(environment, name) && !is_own(name);
  };
  if (!variable(environment, kOwnVariable) || std::ranges::none_of(kSubmissions, is_new)) return {};
  std::vector<const char*> stale;
  std::ranges::copy_if(kOthers, std::back_inserter(stale), is_own);
  // A script that numbers ranks of its own may well give one of the two the same value.
  if (std::ranges::none_of(kNumbers, is_new)) {
    std::ranges::copy_if(kNumbers, std::back_inserter(stale), is_own);
  }
  return stale;
}

Environment without_stale_variables(const Environment& environment) {
  Environment current = environment;
  current.get = [get = environment.get, stale = stale_variables(environment)](const char* name) {
    return std::ranges::count(stale, std::string_view(name)) > 0 ? nullptr : get(name);
  };
  return current;
}

}  // namespace rdzv
