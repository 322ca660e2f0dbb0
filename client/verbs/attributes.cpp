#include "client/verbs/attributes.hpp"

#include <algorithm>
#include <bit>

namespace rdzv::verbs {
namespace {

constexpr unsigned kQpAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                               IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

bool needs_global_header(const Endpoint& local, const Endpoint& remote) {
  if (local.link != RDZV_VERBS_INFINIBAND) return true;
  if (gid_of(remote) == Address{}) return false;
  constexpr size_t kSubnetPrefix = 8;
  return ((local.flags | remote.flags) & RDZV_VERBS_NEEDS_GRH) != 0 ||
         !std::equal(local.gid, local.gid + kSubnetPrefix, remote.gid);
}

}  // namespace

ibv_mtu path_mtu(const Endpoint& local, const Endpoint& remote, const Tuning& tuning) {
  const auto or_tuned = [&](uint32_t mtu) { return mtu == 0 ? tuning.mtu : mtu; };
  const uint32_t bytes = std::min({or_tuned(local.mtu), or_tuned(remote.mtu), tuning.mtu});
  return static_cast<ibv_mtu>(IBV_MTU_256 + std::countr_zero(bytes / 256));
}

ibv_ah_attr address_handle(const Endpoint& local, const Endpoint& remote, const Tuning& tuning) {
  ibv_ah_attr handle{};
  handle.dlid = remote.lid;
  handle.sl = tuning.service_level;
  handle.port_num = local.port;
  if (!needs_global_header(local, remote)) return handle;
  handle.is_global = 1;
  std::copy_n(remote.gid, sizeof remote.gid, handle.grh.dgid.raw);
  handle.grh.sgid_index = local.gid_index;
  handle.grh.hop_limit = tuning.hop_limit;
  handle.grh.traffic_class = tuning.traffic_class;
  return handle;
}

std::array<Transition, 3> transitions(ibv_qp_type type, const Endpoint& local,
                                      const Endpoint& remote, const Tuning& tuning) {
  // A peer that gives no PSN does not read ours either, and expects 0.
  const bool trade_psns = ((local.flags | remote.flags) & RDZV_VERBS_NO_PSN) == 0;

  Transition init{"INIT", {}, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS};
  init.attributes.qp_state = IBV_QPS_INIT;
  init.attributes.pkey_index = tuning.pkey_index;
  init.attributes.port_num = local.port;
  init.attributes.qp_access_flags = tuning.access & kQpAccess;

  Transition rtr{
      "RTR", {}, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN};
  rtr.attributes.qp_state = IBV_QPS_RTR;
  rtr.attributes.ah_attr = address_handle(local, remote, tuning);
  rtr.attributes.path_mtu = path_mtu(local, remote, tuning);
  rtr.attributes.dest_qp_num = remote.qp_num;
  rtr.attributes.rq_psn = trade_psns ? remote.psn : 0;

  Transition rts{"RTS", {}, IBV_QP_STATE | IBV_QP_SQ_PSN};
  rts.attributes.qp_state = IBV_QPS_RTS;
  rts.attributes.sq_psn = trade_psns ? local.psn : 0;

  if (type == IBV_QPT_RC) {
    const uint8_t read_depth = std::min(local.read_depth, remote.read_depth);
    rtr.mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    rtr.attributes.max_dest_rd_atomic = read_depth;
    rtr.attributes.min_rnr_timer = tuning.rnr_timer;
    rts.mask |= IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
    // Only what this end issues: the peer does not know of this bound, and may use the agreed
    // depth.
    rts.attributes.max_rd_atomic = std::min(read_depth, tuning.read_depth.value_or(read_depth));
    rts.attributes.timeout = tuning.ack_timeout;
    rts.attributes.retry_cnt = tuning.retry_count;
    rts.attributes.rnr_retry = tuning.rnr_retry;
  }
  return {init, rtr, rts};
}

std::array<Transition, 3> datagram_transitions(const Endpoint& local, const Tuning& tuning) {
  Transition init{"INIT", {}, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY};
  init.attributes.qp_state = IBV_QPS_INIT;
  init.attributes.pkey_index = tuning.pkey_index;
  init.attributes.port_num = local.port;
  init.attributes.qkey = local.qkey;
  return {init, Transition{"RTR", {.qp_state = IBV_QPS_RTR}, IBV_QP_STATE},
          Transition{
              "RTS", {.qp_state = IBV_QPS_RTS, .sq_psn = local.psn}, IBV_QP_STATE | IBV_QP_SQ_PSN}};
}

}  // namespace rdzv::verbs
