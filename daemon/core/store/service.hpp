// Stores: those that clients of this daemon have open, and those whose root it is. It hands each
// request and message to the right one.
#pragma once

#include <memory>
#include <vector>

#include "daemon/core/local/request.hpp"
#include "daemon/core/net/routes.hpp"
#include "daemon/core/report/history.hpp"
#include "daemon/core/runtime/journal.hpp"

namespace rdzv {

class StoreService {
 public:
  StoreService(const Surroundings& net, Ledger& ledger, Peers& peers, Routes& routes,
               History& history, Journal& journal);
  ~StoreService();

  // Takes up what the journal holds.
  void recall();
  // Throws ParseError.
  void serve(const Bytes& message, SharedRequest request, uint32_t pid);
  void close(Handle connection);
  void handle(mesh::DaemonId from, const mesh::StoreData& data);
  void on_lost(const PeerLoss& loss);
  // Ends the handles here on the store of a job that has been cancelled.
  void cancel(const mesh::JobName& name, mesh::JobId job, const Error& error);
  // The connections that close from now on will come back through the next daemon.
  void stop();

  // Fills in those of stores and of the journal. A store that nobody has open is taken off `jobs`.
  void count(Metrics& metrics) const;
  // Their names have no digests.
  std::vector<StoreStatus> status(Uid asker) const;

 private:
  struct Stores;
  std::unique_ptr<Stores> stores_;
};

}  // namespace rdzv
