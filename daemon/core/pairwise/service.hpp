// This daemon as the agent of local ranks in pairwise jobs. It owns their ports and exchanges.
#pragma once

#include "daemon/core/pairwise/exchange.hpp"
#include "daemon/core/report/history.hpp"

namespace rdzv {

class PairwiseService {
 public:
  PairwiseService(const Surroundings& net, Ledger& ledger, Outcomes& outcomes, History& history)
      : net_(net), ledger_(ledger), outcomes_(outcomes), history_(history) {}

  void call(std::shared_ptr<const PairwiseRank> rank, OwnedCall call);
  void leave(MemberId member, mesh::Departure departure);
  std::vector<JobStatus> status(Uid asker) const;

 private:
  using Ports = std::map<std::string, std::unique_ptr<Port>>;

  // A rank, from its first call until it leaves. No daemon sees the whole of a pairwise job.
  struct Logged {
    Charge charge;
    std::string title;
    Time started;
  };

  void log_start(const PairwiseRank& rank, const Call& call);
  Port& port_of(Uid uid, const std::string& address);
  const Port* find_port(Uid uid, const HostPort& host) const;
  void finish(const std::string& key, const PairwiseRank& rank, PairwiseExchange::Outcome outcome);

  const Surroundings net_;
  Ledger& ledger_;
  Outcomes& outcomes_;
  History& history_;
  std::map<Uid, Ports> ports_;
  std::map<MemberId, std::unique_ptr<PairwiseExchange>> exchanges_;
  std::map<MemberId, Logged> logged_;
};

}  // namespace rdzv
