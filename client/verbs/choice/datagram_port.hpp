// A UD queue pair on one port, with a protection domain, a completion queue and memory of its own,
// so that the program's queues see nothing of it.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "client/verbs/device.hpp"

namespace rdzv::verbs {

// Numbers are big-endian. A ping says where its answer goes.
struct Datagram {
  uint64_t token;  // the pinger's, which the answer repeats
  uint32_t qp_num;
  uint32_t qkey;
  uint16_t lid;
  uint8_t link;
  uint8_t flags;
  uint32_t is_answer;
  std::array<uint8_t, 16> from;
  std::array<uint8_t, 16> to;
};

class DatagramPort {
 public:
  // Throws Error.
  DatagramPort(const Choice& choice, uint32_t qkey, uint32_t receive_depth);

  ibv_pd* pd() const { return device_.pd.get(); }
  uint32_t qp_num() const { return qp_->qp_num; }
  // Until then, no address handle that it was given may be destroyed.
  bool idle() const { return sent_ == completed_; }

  // Returns false if the send queue is full.
  bool send(const Datagram& datagram, ibv_ah* handle, uint32_t qp_num, uint32_t qkey);
  std::optional<Datagram> receive();
  // Ends all sends, so that their address handles may go.
  void close() { qp_.reset(); }

 private:
  struct Slot {
    std::array<uint8_t, sizeof(ibv_grh)> header;
    Datagram datagram;
  };

  void post_receive(size_t slot);

  Device device_;
  std::vector<Slot> slots_;  // those for sending come first
  Owned<ibv_mr> mr_;
  Owned<ibv_cq> cq_;
  Owned<ibv_qp> qp_;
  uint64_t sent_ = 0;
  uint64_t completed_ = 0;
};

}  // namespace rdzv::verbs
