// Stores: those that clients of this daemon have open, and those whose root it is. It hands each
// request and message to the right one.
#pragma once

#include <memory>
#include <vector>

#include "daemon/core/local/request.hpp"
#include "daemon/core/net/routes.hpp"
#include "daemon/core/report/history.hpp"

namespace rdzv {

class StoreService {
 public:
  StoreService(const Surroundings& net, Ledger& ledger, Peers& peers, Routes& routes,
               History& history);
  ~StoreService();

  // Throws ParseError.
  void serve(const Bytes& message, SharedRequest request, uint32_t pid);
  void close(Handle connection);
  void handle(mesh::DaemonId from, const mesh::StoreData& data);
  void on_lost(const PeerLoss& loss);
  // Ends the handles here on the store of a job that has been cancelled.
  void cancel(const mesh::JobName& name, mesh::JobId job, const Error& error);
  // The connections that close from now on will come back through the next daemon.
  void stop();

  // The stores that count towards a quota of jobs here, but that nobody has open.
  uint64_t unused() const;
  // Their names have no digests.
  std::vector<StoreStatus> status(Uid asker) const;

 private:
  struct Stores;
  std::unique_ptr<Stores> stores_;
};

}  // namespace rdzv
