// The queue pairs and memory of one rank's tasks, which last for one set of trials. Nothing here
// throws for a fault of a device: that ends the one task, and becomes its finding.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "client/cli/check/adapters.hpp"

namespace rdzv::check {

struct Connection {
  Task task;
  verbs::Owned<ibv_qp> qp;
  Endpoint local = RDZV_VERBS_ENDPOINT_INIT;
  Endpoint remote = RDZV_VERBS_ENDPOINT_INIT;
  uint8_t* source = nullptr;  // shown as region 0, and shared by the connections of a port
  uint8_t* inbox = nullptr;   // shown as region 1
  uint32_t lkey = 0;
  bool emulated = false;
  Finding finding{Step::kPassed};

  // Keeps the earliest failure.
  void fail(Step step, Fault fault, std::string cause);
  // Returns false, having failed, if it is refused. The completion's id is the connection's index.
  bool post(uint64_t id, Step step, const uint8_t* address, uint32_t size);
};

class Connections {
 public:
  struct Needs {
    std::vector<uint8_t> source;
    size_t inbox_size;
    uint32_t send_depth;
    bool relaxed_ordering = false;  // writes may then land out of order
  };

  // A task that is there several times gets as many queue pairs.
  Connections(Adapters& adapters, const std::vector<Task>& tasks, const Needs& needs);

  // For each peer: an array with an endpoint for each task that they share.
  std::map<Rank, std::string> offers() const;
  void connect(const std::map<Rank, std::string>& their_offers, Duration patience);

  // Handles completions until `done`. Returns false if the deadline came first. With `spin`, it
  // does not sleep in between.
  bool wait(Time deadline, bool spin, const std::function<void(const ibv_wc&)>& handle,
            const std::function<bool()>& done);

  std::vector<Connection>& all() { return connections_; }
  // For each task, that of its first queue pair, unless another failed earlier.
  Findings findings() const;

 private:
  struct Lane {
    std::vector<uint8_t> memory;  // the source, then the inboxes
    verbs::Owned<ibv_mr> mr;
    verbs::Owned<ibv_cq> cq;
  };

  void open_lane(uint32_t slot, const std::vector<Connection*>& users, const Needs& needs);
  void read_offers(const std::map<Rank, std::string>& their_offers);
  void connect_one(Connection& connection, Time deadline) const;

  Adapters& adapters_;
  // Destroyed from the last to the first, which is the order that verbs needs.
  std::map<uint32_t, Lane> lanes_;  // by slot
  std::vector<Connection> connections_;
};

// How a request that ended so counts.
Fault fault_of(ibv_wc_status status);

}  // namespace rdzv::check
