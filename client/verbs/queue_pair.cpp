#include "client/verbs/queue_pair.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <random>
#include <thread>

#include "client/verbs/attributes.hpp"
#include "client/verbs/compare.hpp"
#include "client/verbs/surroundings.hpp"
#include "common/text.hpp"

namespace rdzv::verbs {
namespace {

bool is_connectable(const ibv_qp& qp) {
  return qp.qp_type == IBV_QPT_RC || qp.qp_type == IBV_QPT_UC;
}

void require_fresh(const ibv_qp& qp, const Endpoint& local) {
  if (local.qp_num != qp.qp_num) {
    throw Error(RDZV_INVALID_ARGUMENT,
                fmt::format("the local endpoint describes queue pair {}, but this is {}",
                            local.qp_num, qp.qp_num));
  }
  if (qp.state != IBV_QPS_RESET && qp.state != IBV_QPS_INIT) {
    throw Error(
        RDZV_INVALID_ARGUMENT,
        fmt::format("queue pair {} is past INIT. Move it to RESET to connect it again", qp.qp_num));
  }
}

void require_reachable(const Endpoint& local, const Endpoint& remote) {
  if (remote.qp_num == 0) {
    throw Error(RDZV_INVALID_ARGUMENT,
                "the remote endpoint is blank: it names no queue pair. Pass the one that the peer "
                "described and sent");
  }
  if (((local.flags ^ remote.flags) & RDZV_VERBS_DATAGRAM) != 0) {
    throw Error(RDZV_MISMATCH, fmt::format("only one of the queue pairs on {} and {} is of type UD",
                                           location(local), location(remote)));
  }
  if (auto mismatch = compare_pair(local, remote)) throw std::move(*mismatch);
}

// On RoCE the kernel looks up the peer's route and MAC address. It gives up after 1 s, just as ARP
// would ask again, so one lost request looks like a peer that is not there.
template <class Attempt>
int resolving(const Tuning& tuning, Attempt attempt) {
  const Time deadline = monotonic_now() + tuning.answer_timeout;
  while (true) {
    const int error = attempt();
    if ((error != ETIMEDOUT && error != ENOBUFS) || monotonic_now() >= deadline) return error;
    std::this_thread::sleep_for(10ms);
  }
}

std::string advice(int error, const Endpoint& remote) {
  if (remote.link == RDZV_VERBS_INFINIBAND) return "";
  if (error == ETIMEDOUT || error == ENOBUFS)
    return ". " + resolving_advice(remote, lacks_neighbour_entry(error, remote));
  if (error != ENETUNREACH && error != EHOSTUNREACH) return "";
  return ". Is there a route between them? RDMA_RENDEZVOUS_GID_SUBNET chooses the network";
}

}  // namespace

bool lacks_neighbour_entry(int error, const Endpoint& remote) {
  return error == ENOBUFS ||
         (error == ETIMEDOUT && neighbour_table(gid_of(remote).is_v4()).nearly_full());
}

// A container cannot see how full the table is, so that cause is always named.
std::string resolving_advice(const Endpoint& remote, bool table_is_full) {
  const NeighbourTable table = neighbour_table(gid_of(remote).is_v4());
  return fmt::format(
      "{}: each peer on a port's link needs an entry, and all ports of a host share {}. The sysctl "
      "{} raises that",
      table_is_full ? "The kernel's table of neighbours is full"
                    : "Check the cables, VLANs and routes. In a large job, the kernel's table of "
                      "neighbours may be full",
      table.limit, table.setting);
}

std::optional<ibv_qp_attr> callers_settings(ibv_qp& qp) {
  if (qp.state != IBV_QPS_INIT) return std::nullopt;
  ibv_qp_attr attributes{};
  ibv_qp_init_attr unused{};
  const int mask = IBV_QP_PORT | IBV_QP_PKEY_INDEX | (qp.qp_type == IBV_QPT_UD ? IBV_QP_QKEY : 0);
  if (const int error = ibv_query_qp(&qp, &attributes, mask, &unused))
    throw Error(RDZV_VERBS, "ibv_query_qp failed: " + errno_text(error));
  return attributes;
}

void reset(ibv_qp& qp) {
  ibv_qp_attr attributes{.qp_state = IBV_QPS_RESET};
  if (const int error = ibv_modify_qp(&qp, &attributes, IBV_QP_STATE)) {
    throw Error(RDZV_VERBS,
                fmt::format("cannot reset queue pair {} on {}: {}", qp.qp_num,
                            ibv_get_device_name(qp.context->device), errno_text(error)));
  }
}

Endpoint describe(const ibv_qp& qp, Endpoint port) {
  if (!is_connectable(qp) && qp.qp_type != IBV_QPT_UD) {
    throw Error(RDZV_INVALID_ARGUMENT, "only a queue pair of type RC, UC or UD can be described");
  }
  port.qp_num = qp.qp_num;
  // At random, so that a late packet for an earlier queue pair of this number is not accepted.
  thread_local std::random_device random;  // making one asks the processor, which a guest pays for
  port.psn = random() & kLargest24Bit;
  if (qp.qp_type == IBV_QPT_UD) {
    port.flags |= RDZV_VERBS_DATAGRAM;
    port.qkey = random() & INT32_MAX;  // keys with the top bit are privileged
  }
  return port;
}

void connect(ibv_qp& qp, const Endpoint& local, const Endpoint& remote, const Tuning& tuning) {
  if (!is_connectable(qp)) {
    throw Error(RDZV_INVALID_ARGUMENT,
                "only a queue pair of type RC or UC can be connected. One of type UD needs "
                "activate and create_ah");
  }
  require_fresh(qp, local);
  require_reachable(local, remote);
  std::array steps = transitions(qp.qp_type, local, remote, tuning);
  if (qp.state == IBV_QPS_INIT && !tuning.access_given) steps[0].mask &= ~IBV_QP_ACCESS_FLAGS;
  for (Transition& step : steps) {
    const int error =
        resolving(tuning, [&] { return ibv_modify_qp(&qp, &step.attributes, step.mask); });
    if (error == 0) continue;
    const bool resolves = step.attributes.qp_state == IBV_QPS_RTR;
    throw Error(RDZV_VERBS, fmt::format("cannot move the queue pair from {} to {} into {}: {}{}",
                                        location(local), location(remote), step.state,
                                        errno_text(error), resolves ? advice(error, remote) : ""));
  }
}

void activate(ibv_qp& qp, const Endpoint& local, const Tuning& tuning) {
  if (qp.qp_type != IBV_QPT_UD) {
    throw Error(
        RDZV_INVALID_ARGUMENT,
        "only a queue pair of type UD can be activated. One of type RC or UC needs connect");
  }
  require_fresh(qp, local);
  for (Transition& step : datagram_transitions(local, tuning)) {
    if (const int error = ibv_modify_qp(&qp, &step.attributes, step.mask)) {
      throw Error(RDZV_VERBS, fmt::format("cannot move the queue pair on {} into {}: {}",
                                          location(local), step.state, errno_text(error)));
    }
  }
}

ibv_ah* create_ah(ibv_pd& pd, const Endpoint& local, const Endpoint& remote, const Tuning& tuning) {
  require_reachable(local, remote);
  ibv_ah_attr attributes = address_handle(local, remote, tuning);
  ibv_ah* handle = nullptr;
  const int error = resolving(tuning, [&] {
    handle = ibv_create_ah(&pd, &attributes);
    return handle == nullptr ? errno : 0;
  });
  if (handle != nullptr) return handle;
  throw Error(RDZV_VERBS,
              fmt::format("cannot create an address handle from {} to {}: {}{}", location(local),
                          location(remote), errno_text(error), advice(error, remote)));
}

}  // namespace rdzv::verbs
