// The jobs that have been cancelled, and the ranks that have been evicted, so that none comes back.
// A ban lasts for history-time, and for as long as any local process that it concerns. It is in the
// journal.
#pragma once

#include <list>
#include <map>

#include "daemon/core/runtime/journal.hpp"
#include "daemon/core/runtime/process.hpp"

namespace rdzv {

class Bans {
 public:
  struct Record {
    static constexpr uint32_t kType = 18;
    mesh::JobId job = 0;
    std::string name;  // with the digest of any secret
    Error error;       // RDZV_CANCELLED and by whom; or RDZV_EVICTED as its rank is told it
    std::vector<ProcessId> processes;
    uint64_t until_ms = 0;  // on the core's clock, which a restart does not set back
    static void fields(auto& self, auto& visit) {
      visit(self.job, self.name, self.error, self.processes, self.until_ms);
    }
  };

  Bans(Scheduler& scheduler, Io& io, Ledger& ledger, const Self& self, Journal& journal);

  void recall();
  void add(const mesh::JobName& name, mesh::JobId job, const Error& error,
           std::vector<ProcessId> processes);

  // By whom, if the job was cancelled.
  std::optional<Error> cancellation(const mesh::JobName& name, mesh::JobId job) const;
  // What that rank is told, if it may not come back.
  std::optional<Error> check(const mesh::JobName& name, mesh::JobId job, Rank rank) const;

 private:
  // The rank is kWholeJob for a cancellation.
  using Key = std::tuple<Uid, mesh::JobId, std::string, Rank>;
  struct Ban {
    Ban(Bans& all, const Key& key, Memo kept);
    Record record;
    Memo memo;
    Charge charge;
    std::list<ProcessWatch> watches;
    size_t running = 0;
    Task lapse;
  };

  static constexpr Rank kWholeJob = UINT32_MAX;

  Ban& keep(Uid uid, Record record, Memo memo);
  std::optional<Error> find(const mesh::JobName& name, mesh::JobId job, Rank rank) const;

  Scheduler& scheduler_;
  Io& io_;
  Ledger& ledger_;
  const Self& self_;
  Journal& journal_;
  std::map<Key, Ban> bans_;
};

// What a job's ranks are told, given by whom it was cancelled.
Error error_for_cancelled(std::string_view job, const Error& by_whom);

}  // namespace rdzv
