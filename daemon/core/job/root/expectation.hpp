// Where a forming group's ranks should be, and whether the daemons of the hosts that have sent none
// answer. Only the root asks them, so a job that waits makes no storm of connections. The
// placement stays certain only while its hosts and the daemons that are seen match one to one.
#pragma once

#include <map>
#include <set>

#include "daemon/core/net/host_probe.hpp"
#include "daemon/core/report/findings.hpp"

namespace rdzv {

class Expectation {
 public:
  // Takes an encoded placement, and keeps what of it fits a job of `size` and the user's quota.
  Expectation(const Surroundings& net, Ledger& ledger, Uid uid, const Bytes& placement,
              uint32_t size);

  // Notes which daemon a rank came from.
  void found(Rank rank, const std::string& daemon);
  // Starts checking, unless it has just done so. `names` are the daemons that have sent `ranks`.
  void check(const RankSet& ranks, const std::set<std::string>& names);

  // Adds missing ranks to one diagnosis, in ascending order.
  class Reporter {
   public:
    Reporter(const Expectation& expectation, Findings& findings);
    void add_missing(Rank first, uint32_t count);
    // Where the placement is not certain: hosts that are in trouble, with no word on their ranks.
    void add_notes();

   private:
    const Expectation& expectation_;
    Findings& findings_;
    std::vector<std::optional<Findings::Cause>> causes_;  // by host
  };

  // How many ranks' worth of effort it takes to go through it.
  size_t weight() const { return placement_.host_of.size() / 8 + 8 * placement_.hosts.size(); }

 private:
  std::string problem(uint32_t host) const;
  void match(uint32_t host, const std::string& daemon);
  void finish();

  const Surroundings net_;
  Ledger& ledger_;
  Uid uid_;
  Charge charge_;
  Placement placement_;
  std::map<std::string, uint32_t> host_by_daemon_;  // in lower case
  std::vector<std::string> daemon_of_;              // empty until seen
  std::vector<bool> present_;
  std::map<uint32_t, size_t> probed_;  // a host's index in the probe's list
  std::map<uint32_t, HostStatus> known_;
  std::unique_ptr<HostProbe> probe_;
  Time next_check_ = Time::min();
};

}  // namespace rdzv
