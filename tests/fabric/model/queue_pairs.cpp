// Queue pairs of the types RC and UD, and their states.
#include <unistd.h>

#include <algorithm>

#include "tests/fabric/model/addresses.hpp"
#include "tests/fabric/model/firmware.hpp"
#include "tests/fabric/model/transport.hpp"

using namespace model;

namespace {

constexpr uint32_t kPrivilegedQkey = 1U << 31, kMostInline = 512;

struct Transition {
  ibv_qp_type type;
  ibv_qp_state from, to;
  int needs, allows;
};

constexpr int kPlace = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
constexpr std::array<Transition, 10> kTransitions{{
    {IBV_QPT_RC, IBV_QPS_RESET, IBV_QPS_INIT, kPlace | IBV_QP_ACCESS_FLAGS, 0},
    {IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_INIT, 0, kPlace | IBV_QP_ACCESS_FLAGS},
    {IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_RTR,
     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
         IBV_QP_MIN_RNR_TIMER,
     IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
    {IBV_QPT_RC, IBV_QPS_RTR, IBV_QPS_RTS,
     IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
     IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER},
    {IBV_QPT_RC, IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER},
    {IBV_QPT_UD, IBV_QPS_RESET, IBV_QPS_INIT, kPlace | IBV_QP_QKEY, 0},
    {IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_INIT, 0, kPlace | IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_QKEY},
}};

bool is_allowed(const Pair& pair, ibv_qp_state to, int mask) {
  mask &= ~IBV_QP_STATE;
  if (to == IBV_QPS_RESET || to == IBV_QPS_ERR) return mask == 0;
  return std::ranges::any_of(kTransitions, [&](const Transition& t) {
    return t.type == pair.type && t.from == pair.attributes.qp_state && t.to == to &&
           (mask & ~t.allows) == t.needs;
  });
}

void take_attributes(ibv_qp_attr& kept, const ibv_qp_attr& given, int mask) {
  const auto take = [&](int bit, auto member) {
    if ((mask & bit) != 0) kept.*member = given.*member;
  };
  take(IBV_QP_STATE, &ibv_qp_attr::qp_state);
  take(IBV_QP_PORT, &ibv_qp_attr::port_num);
  take(IBV_QP_PKEY_INDEX, &ibv_qp_attr::pkey_index);
  take(IBV_QP_QKEY, &ibv_qp_attr::qkey);
  take(IBV_QP_ACCESS_FLAGS, &ibv_qp_attr::qp_access_flags);
  take(IBV_QP_AV, &ibv_qp_attr::ah_attr);
  take(IBV_QP_PATH_MTU, &ibv_qp_attr::path_mtu);
  take(IBV_QP_DEST_QPN, &ibv_qp_attr::dest_qp_num);
  take(IBV_QP_RQ_PSN, &ibv_qp_attr::rq_psn);
  take(IBV_QP_SQ_PSN, &ibv_qp_attr::sq_psn);
  take(IBV_QP_MAX_DEST_RD_ATOMIC, &ibv_qp_attr::max_dest_rd_atomic);
  take(IBV_QP_MAX_QP_RD_ATOMIC, &ibv_qp_attr::max_rd_atomic);
  take(IBV_QP_MIN_RNR_TIMER, &ibv_qp_attr::min_rnr_timer);
  take(IBV_QP_TIMEOUT, &ibv_qp_attr::timeout);
  take(IBV_QP_RETRY_CNT, &ibv_qp_attr::retry_cnt);
  take(IBV_QP_RNR_RETRY, &ibv_qp_attr::rnr_retry);
}

}  // namespace

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* init) {
  command(pd->context, "create_qp", init->qp_type);
  const Lock lock;
  const uint32_t port = port_of(pd->context);
  const ibv_qp_cap& cap = init->cap;
  if (init->qp_type != IBV_QPT_RC && init->qp_type != IBV_QPT_UD) return fail(ENOTSUP);
  if (std::max(cap.max_send_wr, cap.max_recv_wr) > wiring().ports[port].max_qp_wr ||
      std::max(cap.max_send_sge, cap.max_recv_sge) > kMostSges ||
      cap.max_inline_data > kMostInline) {
    return fail(EINVAL);
  }
  Adapter& adapter = state().adapters[port];
  if (adapter.pair_count == kMostQpns) return fail(ENOMEM);
  const uint32_t id = new_id(cap.max_recv_wr), number = kFirstQpn + adapter.pair_count;
  adapter.pairs[adapter.pair_count++] = id;
  state().pairs[id] = {.pid = getpid(),
                       .number = number,
                       .pd = pd->handle,
                       .port = port,
                       .receives = init->srq != nullptr ? init->srq->handle : id,
                       .recv_cq = init->recv_cq->handle,
                       .type = init->qp_type,
                       .attributes = {.cap = cap}};
  return new QueuePair{{pd->context, init->qp_context, pd, init->send_cq, init->recv_cq, init->srq,
                        id, number, IBV_QPS_RESET, init->qp_type},
                       init->sq_sig_all != 0};
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* given, int mask) {
  const auto has = [&](int bit) { return (mask & bit) != 0; };
  Path path{};
  if (const int error = has(IBV_QP_AV) ? resolve(qp->context, given->ah_attr, path) : 0)
    return error;
  command(qp->context, "modify_qp", has(IBV_QP_STATE) ? given->qp_state : qp->state);
  const Lock lock;
  Pair& pair = state().pairs[qp->handle];
  const Port& port = wiring().ports[pair.port];
  const ibv_qp_state to = has(IBV_QP_STATE) ? given->qp_state : pair.attributes.qp_state;
  if (!is_allowed(pair, to, mask) || (has(IBV_QP_PORT) && given->port_num != 1) ||
      (has(IBV_QP_PKEY_INDEX) && given->pkey_index >= port.pkeys.size())) {
    return EINVAL;
  }
  if (has(IBV_QP_QKEY) && (given->qkey & kPrivilegedQkey) != 0) return EPERM;
  take_attributes(pair.attributes, *given, mask);
  qp->state = to;
  if (has(IBV_QP_AV)) {
    pair.path = path;
    record(qp->context, "connect_to", wiring().destination(pair.port, path).value_or(kMostPorts));
  }
  if (to == IBV_QPS_ERR) break_pair(qp->handle);
  if (to == IBV_QPS_RESET) {
    drop_requests(*static_cast<QueuePair*>(qp));
    pair.attributes = {.cap = pair.attributes.cap};
  }
  return 0;
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attributes, int /*mask*/, ibv_qp_init_attr* init) {
  command(qp->context, "query_qp");
  const Lock lock;
  *attributes = state().pairs[qp->handle].attributes;
  qp->state = attributes->cur_qp_state = attributes->qp_state;
  *init = {qp->qp_context,
           qp->send_cq,
           qp->recv_cq,
           qp->srq,
           attributes->cap,
           qp->qp_type,
           static_cast<QueuePair*>(qp)->signal_all};
  return 0;
}

int ibv_destroy_qp(ibv_qp* base) {
  command(base->context, "destroy_qp");
  const Lock lock;
  auto* qp = static_cast<QueuePair*>(base);
  drop_requests(*qp);
  state().pairs[qp->handle] = {};
  delete qp;
  return 0;
}

// Not modelled. The real library would crash on the model's objects.
ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp*) { return nullptr; }
int ibv_query_ece(ibv_qp*, ibv_ece*) { return ENOTSUP; }
int ibv_set_ece(ibv_qp*, ibv_ece*) { return ENOTSUP; }
