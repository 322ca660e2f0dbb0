#include "tests/fabric/model/transport.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <random>
#include <set>

#include "tests/fabric/model/addresses.hpp"
#include "tests/fabric/model/memory.hpp"

namespace model {
namespace {

using Outcome = std::optional<ibv_wc_status>;  // nothing while an adapter would go on trying

constexpr uint32_t kUseOwnQkey = 1U << 31;
constexpr uint8_t kRetryForEver = 7;

auto& waiting = *new std::set<QueuePair*>;  // outlives the program's own statics
std::atomic<bool> any_waiting;

// Uses up one of the peer's receives.
bool deliver(const Pair& own, const Request& request, uint32_t peer_id) {
  const Pair& peer = state().pairs[peer_id];
  const Port& from = wiring().ports[own.port];
  const bool write = request.wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  const bool datagram = peer.type == IBV_QPT_UD;
  std::string data = datagram ? global_header(request.path) + request.data : request.data;
  Cell cell = pop(peer.receives);
  const bool fits = write || copy(peer.pd, cell.places, data, IBV_ACCESS_LOCAL_WRITE);
  ibv_wc& done = cell.completion;
  done.status = fits ? IBV_WC_SUCCESS : IBV_WC_LOC_LEN_ERR;
  done.opcode = write ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
  done.byte_len = data.size();
  done.imm_data = request.wr.imm_data;
  done.qp_num = peer.number;
  done.src_qp = own.number;
  done.slid = from.ethernet ? 0 : from.lid;
  done.sl = request.path.address.sl;
  if (datagram && request.path.address.is_global != 0) done.wc_flags |= IBV_WC_GRH;
  if (request.wr.opcode != IBV_WR_SEND) done.wc_flags |= IBV_WC_WITH_IMM;
  push(peer.recv_cq, cell);
  if (!fits) break_pair(peer_id);
  return fits;
}

// The queue pair that takes in a packet of that size, or 0.
uint32_t receiver(const Pair& own, const Path& path, uint32_t number, size_t size) {
  const std::optional<uint32_t> to = wiring().destination(own.port, path);
  if (!to || number - kFirstQpn >= kMostQpns) return 0;
  const Port &here = wiring().ports[own.port], &there = wiring().ports[*to];
  if (*to != own.port && size > std::min({here.carries, there.carries, there.mtu})) return 0;
  const uint32_t id = state().adapters[*to].pairs[number - kFirstQpn];
  const Pair& peer = state().pairs[id];
  const ibv_qp_state peer_state = peer.attributes.qp_state;
  if (peer.type != own.type || (peer_state != IBV_QPS_RTR && peer_state != IBV_QPS_RTS)) return 0;
  const unsigned ours = here.pkeys.at(own.attributes.pkey_index);
  const unsigned theirs = there.pkeys.at(peer.attributes.pkey_index);
  const bool same_partition = ((ours ^ theirs) & 0x7fff) == 0 && ((ours | theirs) & 0x8000) != 0;
  return same_partition && kill(peer.pid, 0) == 0 ? id : 0;
}

bool loses_datagram(uint32_t from) {
  const Port& port = wiring().ports[from];
  const uint32_t count = state().adapters[from].datagrams++;
  if (count < port.loses_first) return true;
  if (port.loses_percent == 0) return false;
  std::seed_seq seed{from, count};
  return std::minstd_rand(seed)() % 100 < port.loses_percent;
}

ibv_wc_status send_datagram(const Pair& own, const Request& request) {
  if (request.data.size() > wiring().ports[own.port].mtu) return IBV_WC_LOC_LEN_ERR;
  if (loses_datagram(own.port)) return IBV_WC_SUCCESS;
  const auto& to = request.wr.wr.ud;
  const uint32_t id = receiver(own, request.path, to.remote_qpn, request.data.size());
  const Pair& peer = state().pairs[id];
  const uint32_t qkey = (to.remote_qkey & kUseOwnQkey) != 0 ? own.attributes.qkey : to.remote_qkey;
  if (id != 0 && qkey == peer.attributes.qkey && state().queues[peer.receives].length != 0)
    deliver(own, request, id);
  return IBV_WC_SUCCESS;
}

Outcome unanswered(const ibv_qp_attr& own, Request& request) {
  if (!request.unanswered_since) request.unanswered_since = Clock::now();
  const auto waited = Clock::now() - *request.unanswered_since;
  const std::chrono::nanoseconds retries((int64_t{4096} << own.timeout) * (own.retry_cnt + 1));
  if (waited >= wiring().lost_time || (own.timeout != 0 && waited >= retries))
    return IBV_WC_RETRY_EXC_ERR;
  return std::nullopt;
}

Outcome send_reliably(const Pair& own, Request& request) {
  const ibv_send_wr& wr = request.wr;
  const ibv_qp_attr& ours = own.attributes;
  const size_t packet = std::min(request.data.size(), size_t{128} << ours.path_mtu);
  const uint32_t id = receiver(own, own.path, ours.dest_qp_num, packet);
  const Pair& peer = state().pairs[id];
  const ibv_qp_attr& theirs = peer.attributes;
  if (id == 0 || theirs.dest_qp_num != own.number || theirs.rq_psn != ours.sq_psn ||
      wiring().destination(peer.port, peer.path) != own.port) {
    return unanswered(ours, request);
  }
  if (theirs.path_mtu != ours.path_mtu &&
      request.data.size() > size_t{128} << std::min(ours.path_mtu, theirs.path_mtu)) {
    return IBV_WC_REM_INV_REQ_ERR;
  }

  const bool read = wr.opcode == IBV_WR_RDMA_READ;
  const bool received = !read && wr.opcode != IBV_WR_RDMA_WRITE;
  if (received && state().queues[peer.receives].length == 0)
    return ours.rnr_retry == kRetryForEver ? Outcome() : IBV_WC_RNR_RETRY_EXC_ERR;
  if (wr.opcode != IBV_WR_SEND && wr.opcode != IBV_WR_SEND_WITH_IMM) {
    const unsigned access = read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
    const ibv_sge target{wr.wr.rdma.remote_addr, static_cast<uint32_t>(request.data.size()),
                         wr.wr.rdma.rkey};
    if ((theirs.qp_access_flags & access) == 0 || !copy(peer.pd, {target}, request.data, access)) {
      break_pair(id);
      return IBV_WC_REM_ACCESS_ERR;
    }
  }
  if (read && !copy(own.pd, request.places, request.data, IBV_ACCESS_LOCAL_WRITE))
    return IBV_WC_LOC_PROT_ERR;
  return !received || deliver(own, request, id) ? IBV_WC_SUCCESS : IBV_WC_REM_INV_REQ_ERR;
}

Outcome attempt(const Pair& own, Request& request) {
  if (own.attributes.qp_state == IBV_QPS_ERR) return IBV_WC_WR_FLUSH_ERR;
  const bool has_data =
      request.wr.opcode == IBV_WR_RDMA_READ || (request.wr.send_flags & IBV_SEND_INLINE) != 0;
  if (!has_data && !copy(own.pd, request.places, request.data, 0)) return IBV_WC_LOC_PROT_ERR;
  return own.type == IBV_QPT_UD ? send_datagram(own, request) : send_reliably(own, request);
}

// Whether all of its requests have ended.
bool advance(QueuePair* qp) {
  for (; !qp->requests.empty(); qp->requests.pop_front()) {
    Request& request = qp->requests.front();
    const Outcome status = attempt(state().pairs[qp->handle], request);
    if (!status) return false;
    ibv_wc done{request.wr.wr_id, *status, IBV_WC_SEND};
    if (request.wr.opcode <= IBV_WR_RDMA_WRITE_WITH_IMM) done.opcode = IBV_WC_RDMA_WRITE;
    if (request.wr.opcode == IBV_WR_RDMA_READ) done.opcode = IBV_WC_RDMA_READ;
    done.byte_len = request.data.size();
    done.qp_num = qp->qp_num;
    const bool failed = done.status != IBV_WC_SUCCESS;
    if (failed || qp->signal_all || (request.wr.send_flags & IBV_SEND_SIGNALED) != 0)
      push(qp->send_cq->handle, {done});
    if (failed) break_pair(qp->handle);
  }
  return true;
}

Request make_request(const Pair& own, const ibv_send_wr& wr) {
  Request request{.wr = wr, .path = own.path};
  if (own.type == IBV_QPT_UD) request.path = static_cast<AddressHandle*>(wr.wr.ud.ah)->path;
  size_t size = 0;
  for (int i = 0; i < wr.num_sge; i++) {
    const ibv_sge& place = request.places[i] = wr.sg_list[i];
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* bytes = reinterpret_cast<const char*>(place.addr);
    if ((wr.send_flags & IBV_SEND_INLINE) != 0) request.data.append(bytes, place.length);
    size += place.length;
  }
  request.data.resize(size);
  return request;
}

int add_receives(uint32_t queue_id, ibv_recv_wr* wr, ibv_recv_wr** refused) {
  const Queue& queue = state().queues[queue_id];
  for (; wr != nullptr; wr = wr->next) {
    *refused = wr;
    if (static_cast<uint32_t>(wr->num_sge) > kMostSges) return EINVAL;
    if (queue.length == queue.capacity) return ENOMEM;
    Cell cell{{.wr_id = wr->wr_id}};
    std::copy_n(wr->sg_list, wr->num_sge, cell.places.begin());
    push(queue_id, cell);
  }
  return 0;
}

}  // namespace

void break_pair(uint32_t id) {
  Pair& pair = state().pairs[id];
  pair.attributes.qp_state = IBV_QPS_ERR;
  while (state().queues[id].length != 0) {  // a shared receive queue keeps its entries
    const uint64_t wr_id = pop(id).completion.wr_id;
    push(pair.recv_cq, {{.wr_id = wr_id, .status = IBV_WC_WR_FLUSH_ERR, .qp_num = pair.number}});
  }
}

void drop_requests(QueuePair& qp) {
  qp.requests.clear();
  waiting.erase(&qp);
  clear(qp.handle);
}

int post_send(ibv_qp* base, ibv_send_wr* wr, ibv_send_wr** refused) {
  const Lock lock;
  auto* qp = static_cast<QueuePair*>(base);
  const Pair& own = state().pairs[qp->handle];
  const ibv_qp_cap& cap = own.attributes.cap;
  for (; wr != nullptr; wr = wr->next) {
    *refused = wr;
    if (own.attributes.qp_state < IBV_QPS_RTS) return EINVAL;
    if (static_cast<uint32_t>(wr->num_sge) > cap.max_send_sge) return EINVAL;
    if (wr->opcode > IBV_WR_RDMA_READ) return ENOTSUP;
    if (qp->requests.size() >= cap.max_send_wr) return ENOMEM;
    Request request = make_request(own, *wr);
    if ((wr->send_flags & IBV_SEND_INLINE) != 0 && request.data.size() > cap.max_inline_data)
      return ENOMEM;
    qp->requests.push_back(std::move(request));
    if (!advance(qp)) waiting.insert(qp);
    any_waiting = !waiting.empty();
  }
  return 0;
}

int post_recv(ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** refused) {
  const Lock lock;
  const ibv_qp_state now = state().pairs[qp->handle].attributes.qp_state;
  *refused = wr;
  if (now == IBV_QPS_RESET || qp->srq != nullptr) return EINVAL;
  const int error = add_receives(qp->handle, wr, refused);
  if (now == IBV_QPS_ERR) break_pair(qp->handle);
  return error;
}

int post_srq_recv(ibv_srq* srq, ibv_recv_wr* wr, ibv_recv_wr** refused) {
  const Lock lock;
  return add_receives(srq->handle, wr, refused);
}

int poll_cq(ibv_cq* cq, int most, ibv_wc* completions) {
  const Queue& queue = state().queues[cq->handle];
  thread_local unsigned in_vain = 0;
  in_vain = queue.length == 0 ? in_vain + 1 : 0;
  if (in_vain != 0 && in_vain % 32 == 0) usleep(std::min(in_vain, 1000U));  // ranks outnumber cores
  if (queue.length == 0 && !any_waiting) return 0;
  const Lock lock;
  std::erase_if(waiting, advance);
  any_waiting = !waiting.empty();
  int count = 0;
  while (count < most && queue.length != 0) completions[count++] = pop(cq->handle).completion;
  return count;
}

int req_notify_cq(ibv_cq* cq, int /*solicited_only*/) {
  const Lock lock;
  state().queues[cq->handle].armed = cq->channel != nullptr;
  return 0;
}

}  // namespace model
