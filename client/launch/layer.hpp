// What the user said about a job in one way: by options, or by variables.
#pragma once

#include <rdma_rendezvous/rendezvous.h>

#include <initializer_list>

#include "client/launch/environment.hpp"

namespace rdzv {

struct Layer {
  Given rank, size, job, root, hosts, hostfile, network, step;
};

Layer from_options(const rdzv_options& options);
Layer from_variables(const Environment& environment);
// Without those that `run` set, which are a launcher's word and give way to a launcher inside it.
Layer users_variables(const Environment& environment);

Given first_given(std::initializer_list<Given> candidates);

}  // namespace rdzv
