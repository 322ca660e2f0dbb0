// Makes one client's request of a list of hosts, a few at a time, and passes each reply on as it
// comes. A host that cannot be asked, or does not answer in time, gets a Failure for a reply. It
// shares its user's allowance of sockets with probes.
#pragma once

#include "daemon/core/local/request.hpp"
#include "daemon/core/net/locator.hpp"
#include "daemon/core/net/peers.hpp"

namespace rdzv {

class HostQuery {
 public:
  // `done` is called once, from a task, and may destroy this.
  HostQuery(const Surroundings& net, Ledger& ledger, Peers& peers, local::AskHosts question,
            SharedRequest request, uint32_t pid, std::function<void()> done);

  // Whether it was the answer to one of its own queries.
  bool take(mesh::DaemonId from, const mesh::QueryReply& message);

 private:
  struct Attempt {
    Attempt(HostQuery& query, uint32_t host, uint64_t serial);
    uint32_t index;
    Holding socket;
    Charge charge;
    std::unique_ptr<Locator> locator;
    mesh::DaemonId asked = 0;
    Task patience;
  };

  void advance();
  void on_found(uint64_t serial, std::unique_ptr<Link> link);
  void give_up(uint64_t serial);
  void fail(uint64_t serial, const Error& error);
  void finish(uint64_t serial, Bytes reply);

  const Surroundings net_;
  Ledger& ledger_;
  Peers& peers_;
  const local::AskHosts question_;
  const SharedRequest request_;
  const uint32_t pid_;
  std::function<void()> done_;
  Charge charge_;
  uint32_t begun_ = 0;                                     // of the hosts
  std::map<uint64_t, std::unique_ptr<Attempt>> attempts_;  // by the serial of their Query
  Task next_;
};

}  // namespace rdzv
