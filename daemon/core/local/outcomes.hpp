// Tells ranks how their calls ended, a slice at a time. A small result goes in a frame, and a large
// one in a file in memory that its ranks share. Each user has one queue of each, so a user's small
// results pass its large ones, and only one of its files is open at a time. A result for which
// there is no memory fails the calls that were to get it, and nothing else.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <variant>

#include "daemon/core/local/call.hpp"
#include "daemon/core/local/table.hpp"
#include "daemon/core/runtime/routine.hpp"

namespace rdzv {

class Outcomes {
 public:
  // Asks for a copy of the encoded table that shares no buffer, if it is of at most `limit` bytes.
  struct Copy {
    uint64_t limit = 0;
    std::function<void(std::shared_ptr<const Rope>)> take;  // null if there is none
  };

  Outcomes(Scheduler& scheduler, Io& io, Ledger& ledger)
      : scheduler_(scheduler), io_(io), ledger_(ledger) {}

  void succeed(std::vector<OwnedCall> calls, Table table, Copy copy);
  // Each rank gets the frame `first` before the table, which may be encoded already.
  void succeed(std::vector<OwnedCall> calls, Rope first, Table table, Copy copy);
  void succeed(std::vector<OwnedCall> calls, Rope first, Bytes table, Copy copy);
  void fail(std::vector<OwnedCall> calls, Error error);
  // Sends a table that is encoded already.
  void send(SharedRequest request, std::shared_ptr<const Rope> table);

  bool empty() const { return queues_.empty(); }

 private:
  class Writer;
  struct Queue {
    Queue(Scheduler& scheduler, Uid uid, std::function<void()> run)
        : task(scheduler, uid, std::move(run)) {}
    Task task;
    std::list<Routine> routines;
  };
  using Key = std::pair<Uid, bool>;  // and whether it is the queue of files

  using Source = std::variant<Table, Bytes>;

  void queue_result(std::vector<OwnedCall> calls, Rope first, Source table, uint64_t size,
                    Copy copy);
  Queue& queue_for(Uid uid, uint64_t table_size);
  void run(const Key& key);
  Routine deliver(Task& task, std::vector<OwnedCall> calls, Rope first, Source table, uint64_t size,
                  Copy copy, Charge own);
  Routine refuse(Task& task, std::vector<OwnedCall> calls, Error error, Charge own);
  Routine repeat(Task& task, SharedRequest request, std::shared_ptr<const Rope> table, Charge own);

  Scheduler& scheduler_;
  Io& io_;
  Ledger& ledger_;
  std::map<Key, Queue> queues_;
};

}  // namespace rdzv
