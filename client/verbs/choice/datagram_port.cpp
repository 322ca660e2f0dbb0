#include "client/verbs/choice/datagram_port.hpp"

#include "client/verbs/queue_pair.hpp"

namespace rdzv::verbs {
namespace {

constexpr uint32_t kSendDepth = 16;

}  // namespace

DatagramPort::DatagramPort(const Choice& choice, uint32_t qkey, uint32_t receive_depth)
    : device_(open_device(*choice.port)) {
  receive_depth = std::min<uint32_t>(receive_depth, query_device(pd()->context).max_qp_wr);
  slots_.resize(kSendDepth + receive_depth);
  mr_ = register_memory(pd(), slots_.data(), slots_.size() * sizeof(Slot),
                        {.access = IBV_ACCESS_LOCAL_WRITE});
  cq_ = create_cq(pd()->context, slots_.size());
  qp_ = create_qp(pd(), {.send_cq = cq_.get(),
                         .recv_cq = cq_.get(),
                         .cap = {kSendDepth, receive_depth, 1, 1},
                         .qp_type = IBV_QPT_UD,
                         .sq_sig_all = 1});
  Endpoint local = describe(*qp_, port_endpoint(choice, {}, local_hostname()));
  local.qkey = qkey;
  activate(*qp_, local, {.pkey_index = choice.partition.index});
  for (size_t slot = kSendDepth; slot < slots_.size(); slot++) post_receive(slot);
}

// If this fails, the port hears less, and so at worst passes for one that does not answer.
void DatagramPort::post_receive(size_t slot) {
  ibv_sge place{reinterpret_cast<uintptr_t>(&slots_[slot]), sizeof(Slot), mr_->lkey};
  ibv_recv_wr request{.wr_id = slot, .sg_list = &place, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  ibv_post_recv(qp_.get(), &request, &refused);
}

bool DatagramPort::send(const Datagram& datagram, ibv_ah* handle, uint32_t qp_num, uint32_t qkey) {
  if (sent_ - completed_ == kSendDepth) return false;
  const size_t slot = sent_ % kSendDepth;
  slots_[slot].datagram = datagram;
  ibv_sge place{reinterpret_cast<uintptr_t>(&slots_[slot].datagram), sizeof datagram, mr_->lkey};
  ibv_send_wr request{.wr_id = slot, .sg_list = &place, .num_sge = 1, .opcode = IBV_WR_SEND};
  request.wr.ud = {handle, qp_num, qkey};
  ibv_send_wr* refused = nullptr;
  if (ibv_post_send(qp_.get(), &request, &refused) == 0) sent_++;
  return true;
}

std::optional<Datagram> DatagramPort::receive() {
  for (ibv_wc completion{}; ibv_poll_cq(cq_.get(), 1, &completion) > 0;) {
    if (completion.wr_id < kSendDepth) {
      completed_++;
    } else if (completion.status == IBV_WC_SUCCESS) {
      const Datagram datagram = slots_[completion.wr_id].datagram;
      post_receive(completion.wr_id);
      if (completion.byte_len == sizeof(Slot)) return datagram;
    }
  }
  return std::nullopt;
}

}  // namespace rdzv::verbs
