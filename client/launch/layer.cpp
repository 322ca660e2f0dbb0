#include "client/launch/layer.hpp"

#include <algorithm>

#include "client/launch/launcher.hpp"
#include "client/launch/wording.hpp"

namespace rdzv {

Layer from_options(const rdzv_options& options) {
  const Wording words(options.caller);
  const auto text = [&](const char* value, const char* name) {
    return Given{value == nullptr ? "" : value, words.option(name)};
  };
  const auto number = [&](int64_t value, int64_t unset, const char* name) {
    return Given{value == unset ? "" : std::to_string(value), words.option(name)};
  };
  return {.rank = number(options.rank, -1, "rank"),
          .size = number(options.size, 0, "size"),
          .job = text(options.job, "job"),
          .root = text(options.root, "root"),
          .hosts = text(options.hosts, "hosts"),
          .hostfile = text(options.hostfile, "hostfile"),
          .network = text(options.network, "network"),
          .step = text(options.step, "step")};
}

Layer from_variables(const Environment& environment) {
  return {.rank = variable(environment, "RDMA_RENDEZVOUS_RANK"),
          .size = variable(environment, "RDMA_RENDEZVOUS_SIZE"),
          .job = variable(environment, "RDMA_RENDEZVOUS_JOB"),
          .root = variable(environment, "RDMA_RENDEZVOUS_ROOT"),
          .hosts = variable(environment, "RDMA_RENDEZVOUS_HOSTS"),
          .hostfile = variable(environment, "RDMA_RENDEZVOUS_HOSTFILE"),
          .network = variable(environment, "RDMA_RENDEZVOUS_NETWORK"),
          .step = variable(environment, "RDMA_RENDEZVOUS_STEP")};
}

Layer users_variables(const Environment& environment) {
  Layer variables = from_variables(environment);
  if (!has_variables_of_run(environment)) return variables;
  variables.rank = variables.size = {};
  if (variables.job.value == "run") variables.job = {};
  return variables;
}

Given first_given(std::initializer_list<Given> candidates) {
  const auto* found = std::find_if(candidates.begin(), candidates.end(),
                                   [](const Given& given) { return static_cast<bool>(given); });
  return found == candidates.end() ? Given{} : *found;
}

}  // namespace rdzv
