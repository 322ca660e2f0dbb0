// The data path. The sender does all the work of a request, in the peer's memory and queues too. A
// request that cannot end yet is tried again whenever its process polls a completion queue.
#pragma once

#include <deque>
#include <string>

#include "tests/fabric/model/state.hpp"

namespace model {

struct Request {
  ibv_send_wr wr;
  Places places;
  Path path;
  std::string data;
  std::optional<Clock::time_point> unanswered_since;
};

// Its `handle` is the id of its Pair.
struct QueuePair : ibv_qp {
  bool signal_all;
  std::deque<Request> requests;
};

// These need the lock.
void break_pair(uint32_t id);
void drop_requests(QueuePair& qp);

// For a context's table of operations.
int post_send(ibv_qp* base, ibv_send_wr* wr, ibv_send_wr** refused);
int post_recv(ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** refused);
int post_srq_recv(ibv_srq* srq, ibv_recv_wr* wr, ibv_recv_wr** refused);
int poll_cq(ibv_cq* cq, int most, ibv_wc* completions);
int req_notify_cq(ibv_cq* cq, int solicited_only);

}  // namespace model
