// The calls for a program that makes its own queue pairs. They throw Error, and the collective ones
// also rdma_rendezvous::Error if an exchange fails. `job` may be null in the others.
#pragma once

#include <unistd.h>

#include <memory>
#include <string>
#include <vector>

#include "client/verbs/device.hpp"
#include "proto/rank_set.hpp"

// While one lasts, describe takes its port and address for any queue pair on its device.
struct rdzv_verbs_device {
  rdzv_verbs_device(const rdzv::verbs::Choice& choice, const rdzv::verbs::Tuning& tuning,
                    std::string reason);
  rdzv_verbs_device(const rdzv_verbs_device&) = delete;
  rdzv_verbs_device& operator=(const rdzv_verbs_device&) = delete;
  ~rdzv_verbs_device();

  rdzv::verbs::Device device;
  rdzv::verbs::Endpoint port;
  std::string why;
  rdzv_verbs_rail shown;
  pid_t owner = getpid();
};

namespace rdzv::verbs {

using OpenDevice = std::unique_ptr<rdzv_verbs_device>;

OpenDevice open_best(const rdzv_job* job, const rdzv_verbs_options* given);
// Collective. One for each rail.
std::vector<OpenDevice> choose_devices(rdzv_job* job, const rdzv_verbs_options* given);

Endpoint describe_own(const rdzv_job* job, ibv_qp& qp, const rdzv_verbs_options* given);
// Brings `local` up to date with the port's tables, and gives the tuning that goes with it.
Tuning tuning_for(ibv_qp& qp, Endpoint& local, const rdzv_verbs_options* given);

// Collective. Returns the peer's endpoint, which is blank if `qp` is null.
Endpoint connect_peer(rdzv_job* job, ibv_qp* qp, Rank peer, const rdzv_verbs_options* given);

}  // namespace rdzv::verbs
