#include "client/verbs/proof.hpp"

#include <algorithm>
#include <deque>
#include <thread>
#include <utility>

namespace rdzv::verbs {
namespace {

constexpr size_t kLargestMtu = 4096;

}  // namespace

Proof::Proof(const Mesh& mesh, const Tuning& tuning)
    : mesh_(mesh), writable_((tuning.access & IBV_ACCESS_REMOTE_WRITE) != 0), scrap_(kLargestMtu) {
  if (!writable_ && (tuning.access & IBV_ACCESS_REMOTE_READ) == 0) {
    throw Error(RDZV_INVALID_ARGUMENT,
                "proving the connections needs IBV_ACCESS_REMOTE_WRITE or IBV_ACCESS_REMOTE_READ "
                "in access");
  }
  for (const auto& rail : mesh.rails) {
    registrations_.push_back(register_memory(rail->pd(), scrap_.data(), scrap_.size(), {}));
  }
}

std::string Proof::offer() const {
  std::vector<rdzv_verbs_region> regions;
  regions.reserve(registrations_.size());
  for (const auto& mr : registrations_)
    regions.push_back({reinterpret_cast<uintptr_t>(mr->addr), mr->length, mr->rkey});
  return json::object({{"regions", to_json(regions)}, {"writable", fields::boolean(writable_)}});
}

void Proof::accept(Rank peer, const json::Value& offer) {
  targets_[peer] = {parse_regions(fields::required(offer, "regions")),
                    fields::flag(offer, "writable")};
}

void Proof::post(Transfer& transfer, uint64_t id) {
  const Connection& connection = mesh_.connections.at(transfer.peer)[transfer.index];
  const size_t rail = transfer.index % mesh_.rails.size();
  const Target& target = targets_.at(transfer.peer);
  ibv_sge local{reinterpret_cast<uintptr_t>(scrap_.data()),
                std::min(connection.local.mtu, connection.remote.mtu), registrations_[rail]->lkey};
  ibv_send_wr request{.wr_id = id,
                      .sg_list = &local,
                      .num_sge = 1,
                      .opcode = target.writable ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
                      .send_flags = IBV_SEND_SIGNALED};
  request.wr.rdma = {target.by_rail.at(rail).address, target.by_rail.at(rail).rkey};
  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(connection.qp.get(), &request, &refused)) {
    throw Error(RDZV_VERBS, "cannot post a first transfer: " + errno_text(error));
  }
  transfer.pending = true;
}

// Returns how many transfers ended.
size_t Proof::poll(ibv_cq* cq) {
  size_t ended = 0;
  for (ibv_wc completion{}; ibv_poll_cq(cq, 1, &completion) > 0; ended++) {
    Transfer* transfer =
        completion.wr_id < transfers_.size() ? &transfers_[completion.wr_id] : nullptr;
    if (transfer == nullptr || !transfer->pending ||
        completion.qp_num != mesh_.connections.at(transfer->peer)[transfer->index].qp->qp_num) {
      throw Error(RDZV_INVALID_ARGUMENT,
                  "proving the connections took a completion of other work from send_cq, which "
                  "must be idle");
    }
    transfer->pending = false;
    if (completion.status != IBV_WC_SUCCESS)
      transfer->failure = ibv_wc_status_str(completion.status);
  }
  return ended;
}

void Proof::run(Duration patience) {
  // The caller's queue may be too small for all at once.
  struct Queue {
    std::deque<size_t> waiting;
    size_t under_way = 0;
  };
  std::map<ibv_cq*, Queue> queues;
  for (const auto& [peer, connections] : mesh_.connections) {
    for (size_t index = 0; index < connections.size(); index++) {
      queues[connections[index].qp->send_cq].waiting.push_back(transfers_.size());
      transfers_.push_back({peer, index});
    }
  }
  const Time deadline = monotonic_now() + patience;
  for (size_t left = transfers_.size(); left > 0;) {
    const bool late = monotonic_now() > deadline;
    const size_t before = left;
    for (auto& [cq, queue] : queues) {
      const size_t ended = poll(cq);
      queue.under_way -= ended;
      left -= ended;
      while (!queue.waiting.empty() && std::cmp_less(queue.under_way, cq->cqe)) {
        post(transfers_[queue.waiting.front()], queue.waiting.front());
        queue.waiting.pop_front();
        queue.under_way++;
      }
    }
    if (left != before) continue;
    if (late) break;
    std::this_thread::sleep_for(100us);
  }
  for (Transfer& transfer : transfers_) {
    if (transfer.pending) transfer.failure = "no answer within " + format_duration(patience);
  }
  report();
}

// Ranks that miss the same port word it alike, so that the summary puts them together.
void Proof::report() const {
  const Transfer* first = nullptr;
  std::vector<Rank> silent;
  for (const Transfer& transfer : transfers_) {
    if (transfer.failure.empty()) continue;
    if (first == nullptr) first = &transfer;
    if (silent.empty() || silent.back() != transfer.peer) silent.push_back(transfer.peer);
  }
  if (first == nullptr) return;
  const Connection& connection = mesh_.connections.at(first->peer)[first->index];
  throw Error(RDZV_VERBS, fmt::format("a first transfer from {}:{} to {} ({}{}) failed: {}. "
                                      "`rdma-rendezvous check` finds the cause",
                                      connection.local.device, connection.local.port,
                                      RankSet(silent).text(), location(connection.remote),
                                      silent.size() > 1 ? ", ..." : "", first->failure));
}

}  // namespace rdzv::verbs
