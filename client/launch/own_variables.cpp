#include "client/launch/own_variables.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "client/launch/digest.hpp"
#include "client/launch/surroundings.hpp"

namespace rdzv {
namespace {

constexpr std::array kOurs{
    "RDMA_RENDEZVOUS_RANK",  "RDMA_RENDEZVOUS_SIZE",     "RDMA_RENDEZVOUS_SOCKET",
    "RDMA_RENDEZVOUS_ROOT",  "RDMA_RENDEZVOUS_JOB",      "RDMA_RENDEZVOUS_STEP",
    "RDMA_RENDEZVOUS_HOSTS", "RDMA_RENDEZVOUS_HOSTFILE", "RDMA_RENDEZVOUS_NETWORK"};

std::string word_for(const Given& given) { return given.source + "=" + digest(given.value); }

}  // namespace

bool is_own_variable(const Environment& environment, const char* name) {
  return environment[kOwnVariable].has(word_for(environment[name]));
}

std::string mark_own_variables(const Environment& child, const std::vector<std::string>& names) {
  std::string mark;
  for (const char* name : kOurs) {
    const bool is_ours = std::ranges::count(names, name) > 0 || is_own_variable(child, name);
    if (is_ours && child[name]) mark += " " + word_for(child[name]);
  }
  if (mark.empty()) return mark;
  for (const char* name : submissions(child)) mark += " " + word_for(child[name]);
  return mark.substr(1);
}

std::vector<const char*> stale_variables(const Environment& environment) {
  const auto is_new = [&](const char* name) {
    return environment[name] && !is_own_variable(environment, name);
  };
  std::vector<const char*> stale;
  if (!environment[kOwnVariable] || std::ranges::none_of(submissions(environment), is_new))
    return {};
  // A script that numbers ranks of its own may well give one of the two the same value.
  const bool renumbers = is_new(kOurs[0]) || is_new(kOurs[1]);
  for (const char* name : std::span(kOurs).subspan(renumbers ? 2 : 0)) {
    if (is_own_variable(environment, name)) stale.push_back(name);
  }
  return stale;
}

Environment without_stale_variables(Environment environment) {
  environment.get = [get = environment.get,
                     stale = stale_variables(environment)](const char* name) {
    return std::ranges::count(stale, std::string_view(name)) > 0 ? nullptr : get(name);
  };
  return environment;
}

}  // namespace rdzv
