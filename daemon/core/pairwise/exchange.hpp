// One call of one rank in a pairwise job. As ibverbs-rs does, it serves the lower ranks, stops
// listening, and then calls the higher ranks one at a time. Only that order keeps rounds apart.
#pragma once

#include "daemon/core/local/outcomes.hpp"
#include "daemon/core/pairwise/outgoing_call.hpp"
#include "daemon/core/pairwise/port.hpp"
#include "daemon/core/report/findings.hpp"

namespace rdzv {

class PairwiseExchange {
 public:
  struct Outcome {
    JobStatus job;
    OwnedCall call;  // if it succeeded, and so has yet to be answered
    Table table;
  };
  struct Callbacks {
    // Whether that rank waits, or waited, on this daemon.
    std::function<bool(const HostPort&)> waited_here;
    std::function<void(Outcome)> ended;
  };

  PairwiseExchange(const Surroundings& net, Ledger& ledger, OwnedCall call,
                   std::shared_ptr<const PairwiseRank> rank, Port& port, const std::string& key,
                   Callbacks callbacks);

  void start();
  void leave(mesh::Departure departure);
  Uid uid() const { return uid_; }
  JobStatus status() const;

 private:
  void time_out();
  void add_unheard(Findings& findings) const;
  void listen(const std::vector<Address>& addresses);
  void cannot_listen(const Fault& fault);
  void on_lower(const Address& from, pairwise::Frame frame);
  void call_next();
  // Whether its rank is from `first` to below `end`.
  void store(const std::string& from, pairwise::Frame frame);
  void warn(const std::string& text);
  mesh::Diagnosis diagnose() const;
  void finish();
  Table make_table() const;
  void fail(const Error& error, const std::string& outcome = "failed");
  void end(Outcome outcome, bool timed_out);

  const Surroundings net_;
  Ledger& ledger_;
  const Uid uid_;
  OwnedCall call_;
  std::shared_ptr<const PairwiseRank> shared_rank_;
  const PairwiseRank& rank_;
  const uint32_t size_;
  Port& port_;
  Callbacks callbacks_;
  Holding holding_;
  Charge memory_;
  const Time began_;

  Rope frame_;
  uint64_t result_bytes_ = 0;
  std::map<Rank, Bytes> heard_;  // its own included
  Rank calling_;                 // its own rank until it has served
  std::unique_ptr<Lookup> lookup_;
  bool listening_ = false;
  std::map<std::string, std::vector<Address>> addresses_;
  std::unique_ptr<OutgoingCall> outgoing_;
  std::string oddity_;  // the latest thing that a peer or a stranger did wrong
  size_t warnings_ = 0;
  std::optional<Error> overflow_;
  Task progress_;
};

}  // namespace rdzv
